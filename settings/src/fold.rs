//! Makes names that differ only in their numbers equal.

use std::collections::BTreeSet;

/// An id in hexadecimal has at least so many characters.
const SHORTEST_ID: usize = 8;

/// Where a hash or a UUID begins and ends, if the digit at `place` is in one.
fn id_around(text: &str, place: usize) -> Option<(usize, usize)> {
    let is_hex = |letter: char| letter.is_ascii_hexdigit() || letter == '-';
    let from = text[..place].trim_end_matches(is_hex).len();
    let to = text.len() - text[place..].trim_start_matches(is_hex).len();
    let is_word = !text[..from].ends_with(char::is_alphanumeric)
        && !text[to..].starts_with(char::is_alphanumeric);
    (to - from >= SHORTEST_ID && is_word && text[from..to].contains(char::is_alphabetic))
        .then_some((from, to))
}

/// Replaces each number, hash and UUID by `#`. Digits inside a word, as in `conv2d` or `H2D`, are not a number.
pub fn fold_numbers(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(start) = rest.bytes().position(|byte| byte.is_ascii_digit()) {
        if let Some((from, to)) = id_around(rest, start) {
            folded.push_str(&rest[..from]);
            folded.push('#');
            rest = &rest[to..];
            continue;
        }
        let (before, number) = rest.split_at(start);
        let hex = number
            .strip_prefix("0x")
            .filter(|digits| digits.starts_with(|c: char| c.is_ascii_hexdigit()));
        let after = match hex {
            Some(digits) => digits.trim_start_matches(|c: char| c.is_ascii_hexdigit()),
            None => &number[number.bytes().take_while(u8::is_ascii_digit).count()..],
        };
        let in_word =
            before.ends_with(char::is_alphabetic) && after.starts_with(char::is_alphabetic);
        folded.push_str(before);
        folded.push_str(if in_word { &number[..number.len() - after.len()] } else { "#" });
        rest = after;
    }
    folded + rest
}

/// Whether there are many names, and folding their numbers would remove a third or more of them.
pub fn are_mostly_numbered<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let sample: BTreeSet<&str> = names.take(1000).collect();
    let folded: BTreeSet<String> = sample.iter().map(|name| fold_numbers(name)).collect();
    sample.len() > 25 && folded.len() * 3 <= sample.len() * 2
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_fold_and_words_stay() {
        for (name, folded) in [
            ("iter 42", "iter #"),
            ("aten::mm, seq = 3, op_id = 17", "aten::mm, seq = #, op_id = #"),
            ("aten::conv2d, op_id = 5", "aten::conv2d, op_id = #"),
            ("layer12.mlp", "layer#.mlp"),
            ("sleep 10ms", "sleep #ms"),
            ("free 0x7fa3c0", "free #"),
            ("job c07e3fa1", "job #"),
            ("job 9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d done", "job # done"),
            ("2027-01-02", "#-#-#"),
            ("0x", "#x"),
            ("größe7", "größe#"),
            ("", ""),
        ] {
            assert_eq!(super::fold_numbers(name), folded);
        }
    }
}
