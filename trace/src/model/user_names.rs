//! Takes users' names out of the paths in a text, by leaving folders out.
//!
//! No list knows where every site keeps its home folders. So a path that is known to name a file
//! loses all of its folders. Much else only looks like a path, as `/encoder/layer/MatMul` and
//! `GET /orders/new` do, and loses only what leads up to a user's name.

use std::borrow::Cow;
use std::collections::BTreeSet;

/// Stands for the folders that were left out.
const ELLIPSIS: &str = "...";
const SEPARATORS: [char; 2] = ['/', '\\'];
/// Beside white space, these end a path inside a longer text.
const DELIMITERS: &str = "\"'`()[]{}<>,;:=|";

/// The next folder inside one of these is a user's. A number may follow the name, as in `home1`.
const HOME_ROOTS: [&str; 4] = ["home", "homes", "homedirs", "Users"];
/// The same, but web routes use these words too, so the user's folder must have something in it.
const LIKELY_ROOTS: [&str; 6] = ["users", "user", "u", "people", "scratch", "userdata"];
/// Tools make temporary folders whose names are one of these and then the user's.
const TOOL_PREFIXES: [&str; 3] = ["torchinductor_", "pytest-of-", "hsperfdata_"];
/// These belong to nobody, and say which library was used.
const SYSTEM_FOLDERS: [&str; 11] = [
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/include/",
    "/usr/bin/",
    "/usr/local/lib/",
    "/lib/",
    "/lib64/",
    "/bin/",
    "/dev/",
    "/proc/",
    "/sys/",
];
/// What lies below these is named by an installed package.
const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];
const CODE_EXTENSIONS: [&str; 22] = [
    "py", "pyc", "pyx", "ipynb", "c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hpp", "f", "f90",
    "rs", "go", "jl", "sh", "so", "dll", "dylib", "cubin",
];

/// Which absolute paths lose all of their folders.
#[derive(Clone, Copy, PartialEq)]
enum Shortened {
    Code,
    All,
}

/// The users that are known by name, who are hidden wherever a path has them.
#[derive(Default)]
pub struct UserNames(BTreeSet<String>);

/// A folder's or a file's name, and where in its path it begins.
#[derive(Clone, Copy)]
struct Component<'a> {
    at: usize,
    name: &'a str,
}

fn components(path: &str) -> Vec<Component<'_>> {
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
fn is_absolute(path: &str) -> bool {
    let has_drive = path.get(1..3) == Some(":\\");
    path.starts_with(SEPARATORS) || path.starts_with('~') || path.starts_with("..") || has_drive
}

fn is_code(file: &str) -> bool {
    let extension = file.trim_end_matches('.').rsplit_once('.').map_or("", |(_, last)| last);
    CODE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
        || file.contains(".so.")
}

/// The index of the last component that is a user's folder, as its place tells.
fn home_folder(parts: &[Component]) -> Option<usize> {
    let below = |(index, root): (usize, &Component)| {
        let root_name = root.name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_home = HOME_ROOTS.contains(&root_name);
        let is_rooted = root.at > 0;
        if !(is_home || is_rooted && LIKELY_ROOTS.contains(&root_name)) {
            return None;
        }
        // PyTorch's profiler may take the first slash off a path, but `home/index` is no path.
        let is_sure = is_home && is_rooted;
        // Large sites spread their users over folders that are named by a letter or a number.
        let is_shard = |name: &str| {
            name.len() == 1 || is_sure && name.bytes().all(|byte| byte.is_ascii_digit())
        };
        let first = index + 1;
        let has_shard = is_shard(parts.get(first)?.name) && first + 1 < parts.len();
        let user = first + usize::from(has_shard);
        let is_likely = parts[user].name.starts_with(char::is_alphabetic) && user + 1 < parts.len();
        (is_sure || is_likely).then_some(user)
    };
    parts.iter().enumerate().rev().find_map(below)
}

/// The length of the path, or other word, with which `text` begins.
fn word_length(text: &str) -> usize {
    let is_end = |letter: char| letter.is_whitespace() || DELIMITERS.contains(letter);
    let length = text.find(is_end).unwrap_or(text.len());
    // On Windows and macOS a user's folder may have a space in its name.
    let ends_in_user = || text[..length].rsplit(SEPARATORS).nth(1) == Some("Users");
    if !text[length..].starts_with(' ') || !ends_in_user() {
        return length;
    }
    let next = text[length + 1..].split(is_end).next().unwrap_or_default();
    if next.find(SEPARATORS) > Some(0) { length + 1 + next.len() } else { length }
}

impl UserNames {
    /// Knows whoever runs this process.
    pub fn local() -> Self {
        let variables = ["USER", "LOGNAME", "USERNAME"].into_iter();
        let logins = variables.filter_map(|variable| std::env::var(variable).ok());
        let home = std::env::home_dir();
        let folder = home.as_ref().and_then(|home| home.file_name()?.to_str());
        Self(logins.chain(folder.map(String::from)).filter(|name| !name.is_empty()).collect())
    }

    /// Remembers the user in whose home folder `path` lies, if it lies in one.
    pub fn learn_from(&mut self, path: &str) {
        let parts = components(path);
        self.0.extend(home_folder(&parts).map(|user| parts[user].name.to_owned()));
    }

    /// For any text that the program gave: a name, or a value in a payload.
    pub fn hide_in_name<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide_in_words(text, Shortened::Code)
    }

    /// For a text in which whatever looks like a path is one: a warning, or a command line.
    pub fn hide_in_message<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide_in_words(text, Shortened::All)
    }

    /// For a text that may be one whole path, with spaces or anything else in its folders' names.
    pub fn hide_in_path<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.hidden_length(text, Shortened::All).filter(|_| is_absolute(text)) {
            Some(length) => format!("{ELLIPSIS}{}", &text[length..]).into(),
            None => self.hide_in_message(text),
        }
    }

    fn hide_in_words<'a>(&self, text: &'a str, shortened: Shortened) -> Cow<'a, str> {
        if !has_separator(text.as_bytes()) {
            return text.into();
        }
        let mut shown = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let (word, after) = rest.split_at(word_length(rest).max(first.len_utf8()));
            match self.hidden_length(word, shortened) {
                Some(length) => shown.extend([ELLIPSIS, &word[length..]]),
                None => shown.push_str(word),
            }
            rest = after;
        }
        if shown == text { text.into() } else { shown.into() }
    }

    /// How many bytes at the start of `path` are left out, if any are.
    fn hidden_length(&self, path: &str, shortened: Shortened) -> Option<usize> {
        if !has_separator(path.as_bytes()) {
            return None;
        }
        let parts = components(path);
        let (file, folders) = parts.split_last()?;
        let mut last_hidden = home_folder(&parts);
        if is_absolute(path) && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
            let user = parts.iter().rposition(|part| self.names_user(part.name));
            last_hidden = last_hidden.max(user);
            if shortened == Shortened::All || is_code(file.name) {
                let package = folders.iter().rposition(|part| PACKAGE_FOLDERS.contains(&part.name));
                last_hidden = last_hidden.max(package.unwrap_or(folders.len()).checked_sub(1));
            }
        }
        last_hidden.map(|index| parts[index].at + parts[index].name.len())
    }

    /// Whether a folder is named after a user, as `ada`, `ada_runs` and `~ada` are.
    fn names_user(&self, folder: &str) -> bool {
        let has_word = |user: &String| {
            folder.match_indices(user.as_str()).any(|(at, _)| {
                !folder[..at].ends_with(char::is_alphanumeric)
                    && !folder[at + user.len()..].starts_with(char::is_alphanumeric)
            })
        };
        folder.len() > 1 && folder.starts_with('~')
            || TOOL_PREFIXES.iter().any(|prefix| folder.starts_with(prefix))
            || self.0.iter().any(has_word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_the_folders_of_code_and_of_users() {
        let mut users = UserNames::default();
        users.learn_from("/home/ada/train.py");
        for (text, expected) in [
            ("/any/where/kim/net.py(12): forward", ".../net.py(12): forward"),
            ("/opt/kim/lib/site-packages/torch/a.py(3): f", ".../site-packages/torch/a.py(3): f"),
            ("/a/kim/x.cu:3;/b/kim/libx.so.1", ".../x.cu:3;.../libx.so.1"),
            ("load /home/kim/data/a.npy", "load .../data/a.npy"),
            ("cd /home/kim", "cd ..."),
            ("/global/homes/k/kim/a", ".../a"),
            ("/home1/01234/kim/a", ".../a"),
            ("/data/users/kim/a", ".../a"),
            ("-I/nfs/home/kim/include", ".../include"),
            ("file:///Users/kim/a", "file:.../a"),
            (r"C:\Users\Kim Lee\data\a.npy", r"C:...\data\a.npy"),
            ("~kim/a", ".../a"),
            ("home/kim/net.py(1): f", ".../net.py(1): f"),
            ("/tmp/torchinductor_kim/x/a.ptx", ".../x/a.ptx"),
            ("/lustre/ada_runs/a.npy", ".../a.npy"),
            ("é /home/zoë/a", "é .../a"),
        ] {
            assert_eq!(users.hide_in_name(text), expected);
            assert_eq!(users.hide_in_name(expected), expected);
        }
    }

    #[test]
    fn what_only_looks_like_a_path_stays() {
        let mut users = UserNames::default();
        users.learn_from("/home/ada/train.py");
        for text in [
            "/encoder/adapter/MatMul",
            "GET /api/users/42/orders",
            "GET /users/new",
            "jit(step)/home_loss/dot",
            "home/index",
            "torch/nn/modules/module.py(1501): _call_impl",
            "/usr/lib/python3.11/threading.py(995): run",
            "1/2 \\ / //",
        ] {
            assert_eq!(users.hide_in_name(text), text);
        }
    }

    #[test]
    fn a_message_or_a_path_loses_the_folders_of_any_file() {
        let users = UserNames::default();
        assert_eq!(users.hide_in_message("no /w/kim/a.toml: gone"), "no .../a.toml: gone");
        assert_eq!(users.hide_in_message("/job:a/device:GPU:0"), "/job:a/device:GPU:0");
        assert_eq!(users.hide_in_path("/w/My Work (old)/kim/app"), ".../app");
        assert_eq!(users.hide_in_path("--data=/w/kim/set"), "--data=.../set");
        assert_eq!(users.hide_in_path("train.py"), "train.py");
    }
}
