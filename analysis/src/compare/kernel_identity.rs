//! Recognises one kernel under the spellings of different demanglers: ours, and GNU's, which the
//! PyTorch profiler uses. A third of PyTorch's kernels differ between those two.

/// After a space, these go on with a type. Any other word there ends a return type.
const TYPE_WORDS: [&str; 8] =
    ["const", "volatile", "char", "short", "int", "long", "double", "__int128"];

/// The words of a demangled name on which demanglers agree. Left out are return types, the types of
/// literals, and all that is in parentheses. So overloads have the same identity.
pub(super) fn identity(name: &str) -> String {
    let mut words = Vec::new();
    // For each open list of template arguments, the number of words before its latest argument.
    let mut arguments = vec![0];
    let mut follows_space = false;
    let outside = without_parentheses(name);
    for piece in outside.split_inclusive(|c: char| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c: char| !is_in_word(c));
        if !word.is_empty() {
            if follows_space && !TYPE_WORDS.contains(&word) {
                words.truncate(arguments.last().copied().unwrap_or(0));
            }
            let is_number = word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            words.push(if is_number { word.trim_end_matches(['u', 'l']) } else { word });
        }
        let separator = &piece[word.len()..];
        if matches!(separator, "," | ">") {
            arguments.pop();
        }
        if matches!(separator, "," | "<") {
            arguments.push(words.len());
        }
        follows_space = separator == " ";
    }
    words.retain(|word| *word != "const");
    words.join(" ")
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

fn without_parentheses(name: &str) -> String {
    let mut depth = 0_usize;
    let is_outside = |c: &char| {
        depth += usize::from(*c == '(');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*c == ')'));
        is_outside
    };
    let outside: String = name.chars().filter(is_outside).collect();
    // What is left of `(anonymous namespace)::` would hide the end of a return type.
    outside.replace(" ::", " ")
}
