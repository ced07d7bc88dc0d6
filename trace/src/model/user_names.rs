//! Takes users' names out of the paths in a text, by leaving folders out.
//!
//! No list knows where every site keeps its home folders. So a path that names a file loses all of
//! its folders. Any other may only look like a path, and loses only what leads up to a user's name.

use super::paths::{
    Component, Context, components, has_separator, is_absolute, is_code, is_file, is_home_root,
    is_stand_in, next_word_with_separator, path_length, without_number,
};
use super::stand_ins::Split;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// The next folder inside one of these is likely a user's. Web routes use these words too, so that
/// folder must have something in it.
const LIKELY_ROOTS: [&str; 6] = ["users", "user", "u", "people", "userdata", "media"];
/// So is the next inside one whose name ends like this, as `pscratch` does.
const SCRATCH: &str = "scratch";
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

/// Which absolute paths lose all of their folders.
#[derive(Clone, Copy, PartialEq)]
enum Shortened {
    Files,
    All,
}

/// The users that are known by name, who are hidden wherever a path has them.
#[derive(Clone, Default)]
pub struct UserNames(BTreeSet<String>);

/// Shortens the paths in texts.
pub struct Shortener<'a> {
    pub users: &'a UserNames,
    /// Gives what is written in place of the folders that are left out.
    pub stand_in: &'a dyn Fn(Split) -> String,
}

/// How many folders at the start of `parts` only sort users, as a large site does by a letter or a
/// number, and a company by its login domain in capitals.
fn shard_count(parts: &[Component], is_sure: bool) -> usize {
    let is_letter = |part: &Component| part.name.len() == 1;
    let is_capital_or_digit = |byte: u8| !byte.is_ascii_lowercase() && byte.is_ascii();
    match parts {
        [disk, letter, _, ..] if disk.name.len() == 2 && is_letter(letter) => 2,
        [letter, _, ..] if is_letter(letter) => 1,
        [group, _, ..] if is_sure && group.name.bytes().all(is_capital_or_digit) => 1,
        _ => 0,
    }
}

/// The index of the last component that is a user's folder, as its place tells.
fn home_folder(parts: &[Component], context: Context) -> Option<usize> {
    let below = |(index, root): (usize, &Component)| {
        let root_name = without_number(root.name);
        let is_home = is_home_root(root_name);
        let is_likely_root = LIKELY_ROOTS.contains(&root_name) || root_name.ends_with(SCRATCH);
        let is_rooted = root.at > 0;
        if !(is_home || is_rooted && is_likely_root) {
            return None;
        }
        // PyTorch's profiler may take the first slash off a path, but `home/index` is no path.
        let is_sure = is_home && is_rooted && context != Context::Route;
        let first = index + 1;
        let mut user = first + shard_count(&parts[first..], is_sure);
        // `/home/ada/../kim` is another user's.
        while user + 2 < parts.len() && parts[user + 1].name == ".." {
            user += 2;
        }
        let is_named = parts.get(user)?.name.starts_with(char::is_alphabetic);
        (is_sure || is_named && user + 1 < parts.len()).then_some(user)
    };
    parts.iter().enumerate().rev().find_map(below)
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
        self.0.extend(home_folder(&parts, Context::Plain).map(|user| parts[user].name.to_owned()));
    }

    /// How many bytes at the start of `path` are left out, if any are.
    fn hidden_length(&self, path: &str, shortened: Shortened, context: Context) -> Option<usize> {
        if !has_separator(path.as_bytes()) {
            return None;
        }
        let parts = components(path);
        let (last, folders) = parts.split_last()?;
        if context == Context::Scope && !is_file(last.name) {
            return None;
        }
        let earlier_stand_in = is_stand_in(parts[0].name).then_some(0);
        let mut last_hidden = home_folder(&parts, context).max(earlier_stand_in);
        if is_absolute(path) && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
            let user = parts.iter().rposition(|part| self.names_user(part.name));
            last_hidden = last_hidden.max(user);
            let names_file = is_code(last.name) || context == Context::Plain && is_file(last.name);
            if shortened == Shortened::All || names_file {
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

impl Shortener<'_> {
    /// For any text that the program gave: a name, or a value in a payload.
    pub fn hide_in_name<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide_in_words(text, Shortened::Files)
    }

    /// For a text in which whatever looks like a path is one: a warning, or a command line.
    pub fn hide_in_message<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide_in_words(text, Shortened::All)
    }

    /// For a text that may be one whole path, with spaces or anything else in its folders' names.
    pub fn hide_in_path<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let whole = is_absolute(text).then(|| self.shorten(text, Shortened::All, Context::Plain));
        whole.flatten().map_or_else(|| self.hide_in_message(text), Cow::Owned)
    }

    fn hide_in_words<'a>(&self, text: &'a str, shortened: Shortened) -> Cow<'a, str> {
        if !has_separator(text.as_bytes()) {
            return text.into();
        }
        let mut shown = String::with_capacity(text.len());
        let mut at = 0;
        while let Some(start) = next_word_with_separator(text, at) {
            let context = Context::after(&text[..start]);
            let path = &text[start..][..path_length(&text[start..], context)];
            shown.push_str(&text[at..start]);
            shown.push_str(self.shorten(path, shortened, context).as_deref().unwrap_or(path));
            at = start + path.len();
        }
        shown.push_str(&text[at..]);
        if shown == text { text.into() } else { shown.into() }
    }

    /// `None` if the path loses nothing.
    fn shorten(&self, path: &str, shortened: Shortened, context: Context) -> Option<String> {
        let (left_out, kept) = path.split_at(self.users.hidden_length(path, shortened, context)?);
        Some((self.stand_in)(Split { left_out, kept }) + kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_shortener(test: impl Fn(Shortener)) {
        let mut users = UserNames::default();
        users.learn_from("/home/ada/train.py");
        users.learn_from("/home/root/train.py");
        test(Shortener { users: &users, stand_in: &|_| "...".into() });
    }

    #[test]
    fn a_name_loses_the_folders_of_files_and_of_users() {
        let cases = [
            ("/any/where/kim/net.py(12): forward", ".../net.py(12): forward"),
            ("/opt/kim/lib/site-packages/torch/a.py(3): f", ".../site-packages/torch/a.py(3): f"),
            ("/a/kim/x.cu:3;/b/kim/libx.so.1", ".../x.cu:3;.../libx.so.1"),
            ("load /any/kim/data/a.npy", "load .../a.npy"),
            ("list /home/kim/data/train", "list .../data/train"),
            ("cd /home/kim", "cd ..."),
            ("/global/homes/k/kim/a", ".../a"),
            ("/home1/01234/kim/a", ".../a"),
            ("/home/lee/../kim/a", ".../a"),
            ("/home/LAB/kim/a", ".../a"),
            ("/pscratch/sd/k/kim/a", ".../a"),
            ("/run/media/kim/disk", ".../disk"),
            ("/data/users/kim/a", ".../a"),
            ("-I/nfs/home/kim/include", ".../include"),
            ("file:///Users/kim/a", "file:.../a"),
            (r"C:\Users\Kim Lee\data\a", r"C:...\data\a"),
            ("~kim/a", ".../a"),
            ("home/kim/net.py(1): f", ".../net.py(1): f"),
            ("home/Kim Lee/net.py(1): f", ".../net.py(1): f"),
            ("/tmp/torchinductor_kim/x/a", ".../x/a"),
            ("/lustre/ada_runs/a", ".../a"),
            ("é /home/zoë/a", "é .../a"),
            ("cd /home/Kim Lee and wait", "cd ... and wait"),
            ("/home/kim lee/sets at 3 to 4 MB/s", ".../sets at 3 to 4 MB/s"),
            ("/w/kim/net copy 2.py(1): f", ".../net copy 2.py(1): f"),
            ("/w/kim/epoch=3-step=9.state", ".../epoch=3-step=9.state"),
            ("copy /w/kim/a.npy to out/b.npy", "copy .../a.npy to out/b.npy"),
            ("/w/a /w/kim/b.npy", "/w/a .../b.npy"),
            ("GET /home/kim/notes", "GET .../notes"),
            ("(1)/w/kim/net.py", "(1).../net.py"),
        ];
        with_shortener(|shortener| {
            for (text, expected) in cases {
                assert_eq!(shortener.hide_in_name(text), expected);
                assert_eq!(shortener.hide_in_name(expected), expected);
            }
        });
    }

    #[test]
    fn a_folder_may_have_any_delimiter_in_its_name() {
        let folders =
            ["a b", "one of my old runs", "lr=0.1", "a,b", "a (1)", "[a]", "it's", "9:30", "a:b"];
        with_shortener(|shortener| {
            for folder in folders {
                for path in [format!("/w/kim/{folder}"), format!("/w/{folder}/kim")] {
                    let text = format!("in {path}/net.py(3): f");
                    assert_eq!(shortener.hide_in_name(&text), "in .../net.py(3): f", "{path}");
                }
            }
        });
    }

    #[test]
    fn what_only_looks_like_a_path_stays() {
        let texts = [
            "/encoder/adapter/MatMul",
            "/encoder/layer.0/conv.weight",
            "/encoder/Conv + /encoder/Relu, dtype=torch.float32",
            "GET /api/users/42/orders",
            "GET /users/new",
            "GET /home/index.html",
            "GET /shop/{id}/img/a.png",
            "https://example.com/docs/a.html",
            "jit(step)/home_loss/dot",
            "jit(step)/jit(main)/root/user/embed/add",
            "home/index",
            "torch/nn/modules/module.py(1501): _call_impl",
            "/usr/lib/python3.11/threading.py(995): run",
            "1/2 \\ / //",
        ];
        with_shortener(|shortener| {
            texts.into_iter().for_each(|text| assert_eq!(shortener.hide_in_name(text), text));
        });
    }

    #[test]
    fn a_message_or_a_path_loses_all_folders() {
        with_shortener(|shortener| {
            assert_eq!(shortener.hide_in_message("no /w/kim/a: gone"), "no .../a: gone");
            assert_eq!(shortener.hide_in_message("/job:a/device:GPU:0"), "/job:a/device:GPU:0");
            assert_eq!(shortener.hide_in_path("/w/My Work (old)/kim/app"), ".../app");
            assert_eq!(shortener.hide_in_path("--data=/w/my sets/kim/set"), "--data=.../set");
            assert_eq!(shortener.hide_in_path("train.py"), "train.py");
        });
    }
}
