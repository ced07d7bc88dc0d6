//! Finds the paths in a text.
//!
//! Nothing marks where one ends, since a folder's name may hold a space or `=`. And much else only
//! looks like a path, as `/encoder/layer/MatMul`, `jit(f)/root/add` and `GET /orders/new` do.

/// Stands for the folders that an export has left out. Capitals may follow it.
pub const ELLIPSIS: &str = "...";
const SEPARATORS: [char; 2] = ['/', '\\'];
/// Beside white space, these end a word.
const DELIMITERS: &str = "\"'`()[]{}<>,;:=|";
/// A separator after one of these goes on with a path, as in `copy (1)/a`, and begins none.
const CLOSING_BRACKETS: [char; 3] = [')', ']', '}'];
/// Where no file's name shows that a path goes on, a folder's name is taken to have no more spaces.
const MOST_SPACES: usize = 2;
/// As Linux has them, in bytes. They also bound the search for the end of a path.
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4096;

/// What stands before a web route.
const ROUTE_PREFIXES: [&str; 9] =
    ["GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS ", "http:", "https:"];
/// The next folder inside one of these is a user's. A number may follow the name, as in `home1`.
const HOME_ROOTS: [&str; 4] = ["home", "homes", "homedirs", "Users"];
const CODE_EXTENSIONS: [&str; 25] = [
    "py", "pyc", "pyx", "ipynb", "c", "cc", "cpp", "cxx", "cu", "cuh", "hip", "cl", "h", "hpp",
    "f", "f90", "rs", "go", "jl", "sh", "so", "dll", "dylib", "cubin", "ptx",
];
/// These tell a file with a space in its name from a sentence that ends in `torch.float32`.
const DATA_EXTENSIONS: [&str; 16] = [
    "bin", "ckpt", "csv", "gz", "h5", "jpg", "json", "log", "npy", "npz", "parquet", "png", "pt",
    "txt", "wav", "yaml",
];
/// The name of a model's parameter ends like that of a file.
const PARAMETER_ENDINGS: [&str; 2] = ["weight", "bias"];

/// What the text before a word says of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Plain,
    /// As in `GET /home/index.html`.
    Route,
    /// As in `jit(f)/root/add`.
    Scope,
}

impl Context {
    pub fn after(before: &str) -> Self {
        if before.ends_with(')') {
            Self::Scope
        } else if ROUTE_PREFIXES.iter().any(|prefix| before.ends_with(prefix)) {
            Self::Route
        } else {
            Self::Plain
        }
    }
}

/// A folder's or a file's name, and where in its path it begins.
#[derive(Clone, Copy)]
pub struct Component<'a> {
    pub at: usize,
    pub name: &'a str,
}

pub fn components(path: &str) -> Vec<Component<'_>> {
    let mut all = Vec::new();
    let mut at = 0;
    for name in path.split(SEPARATORS) {
        if !name.is_empty() {
            all.push(Component { at, name });
        }
        at += name.len() + 1;
    }
    all
}

/// Whether the text can hold a path at all.
pub fn has_separator(text: &[u8]) -> bool {
    memchr::memchr2(b'/', b'\\', text).is_some()
}

/// A path that climbs out of its folder counts too, since it may pass through any other.
pub fn is_absolute(path: &str) -> bool {
    let has_drive = path.get(1..3) == Some(":\\");
    path.starts_with(SEPARATORS) || path.starts_with('~') || path.starts_with("..") || has_drive
}

pub fn is_stand_in(folders: &str) -> bool {
    let letters = folders.strip_prefix(ELLIPSIS);
    letters.is_some_and(|letters| letters.bytes().all(|byte| byte.is_ascii_uppercase()))
}

pub fn without_number(folder: &str) -> &str {
    folder.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

pub fn is_home_root(folder: &str) -> bool {
    HOME_ROOTS.contains(&without_number(folder))
}

/// A sentence's full stop may follow it.
fn extension(name: &str) -> &str {
    name.trim_end_matches('.').rsplit_once('.').map_or("", |(_, last)| last)
}

fn has_extension_among(name: &str, known: &[&str]) -> bool {
    let own = extension(name);
    known.iter().any(|one| one.eq_ignore_ascii_case(own))
}

pub fn is_code(name: &str) -> bool {
    has_extension_among(name, &CODE_EXTENSIONS) || name.contains(".so.")
}

/// Whether the last component of a path is a file's name, as its extension tells.
pub fn is_file(name: &str) -> bool {
    if name.contains(' ') {
        return is_code(name) || has_extension_among(name, &DATA_EXTENSIONS);
    }
    let has_extension = extension(name).starts_with(|first: char| first.is_ascii_alphabetic());
    is_code(name) || has_extension && !has_extension_among(name, &PARAMETER_ENDINGS)
}

fn ends_word(letter: char) -> bool {
    !letter.is_ascii_alphanumeric() && (letter.is_whitespace() || DELIMITERS.contains(letter))
}

pub fn first_word(text: &str) -> &str {
    &text[..text.find(ends_word).unwrap_or(text.len())]
}

/// Where that word begins, at `from` or later.
pub fn next_word_with_separator(text: &str, from: usize) -> Option<usize> {
    let separator = from + memchr::memchr2(b'/', b'\\', &text.as_bytes()[from..])?;
    Some(from + text[from..separator].trim_end_matches(|letter| !ends_word(letter)).len())
}

/// Whether a path may go on past `delimiter`, which `rest` follows.
fn goes_on(delimiter: char, rest: &str, context: Context) -> bool {
    let begins_another = is_absolute(rest) && !CLOSING_BRACKETS.contains(&delimiter);
    let ends_clause = matches!(delimiter, ':' | ';') && rest.starts_with(' ');
    let ends_route = context == Context::Route && delimiter == ' ';
    !(begins_another || ends_clause || ends_route || delimiter == '"' || delimiter.is_control())
}

/// Such as `Ada Lovelace`.
fn is_full_name(folder: &str) -> bool {
    folder.split(' ').all(|word| word.starts_with(char::is_uppercase))
}

/// The length of the path with which `text` begins. Its first word has a separator.
///
/// A path goes on over its delimiters to the first file's name. If there is none, it goes on as far
/// as its separators are close together.
pub fn path_length(text: &str, context: Context) -> usize {
    let word = first_word(text);
    if context == Context::Scope {
        return word.len();
    }
    let parts = components(word);
    let ends_in_user = parts.iter().rev().nth(1).is_some_and(|folder| is_home_root(folder.name));
    let is_unshortened = parts.first().is_some_and(|first| !is_stand_in(first.name));
    if !(is_unshortened && (is_absolute(word) || ends_in_user)) {
        return word.len();
    }

    let mut end = word.len();
    let mut name_start = word.rfind(SEPARATORS).map_or(0, |at| at + 1);
    let mut without_file = end;
    let mut is_close = true;
    let mut spaces = 0;
    while end - name_start <= LONGEST_NAME && end <= LONGEST_PATH {
        if is_file(&text[name_start..end]) {
            return end;
        }
        let Some(delimiter) = text[end..].chars().next() else { break };
        let start = end + delimiter.len_utf8();
        if !goes_on(delimiter, &text[start..], context) {
            break;
        }
        let next = first_word(&text[start..]);
        end = start + next.len();
        spaces += usize::from(delimiter == ' ');
        // TensorFlow's devices are named like `/job:a/device:GPU:0`, and a run's folder by its time.
        let is_label = delimiter == ':' && !next.starts_with(|first: char| first.is_ascii_digit());
        is_close &= spaces <= MOST_SPACES && !is_label;
        let separator = next.rfind(SEPARATORS);
        if let Some(at) = separator {
            name_start = start + at + 1;
            spaces = 0;
        }
        let is_in_user = ends_in_user && name_start <= word.len();
        if is_close && (separator.is_some() || is_in_user && is_full_name(&text[name_start..end])) {
            without_file = end;
        }
    }
    without_file
}
