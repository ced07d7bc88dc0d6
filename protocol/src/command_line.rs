//! How much of the command line a trace gets. Arguments often hold tokens, and people share traces.

use crate::limits;

/// Their first argument is a script, unless it is an option.
const INTERPRETERS: [&str; 7] = ["sh", "bash", "perl", "ruby", "node", "julia", "Rscript"];

/// The program, and the script or module that it runs if it is an interpreter.
pub fn without_arguments(command: &[String]) -> Vec<String> {
    let Some((program, arguments)) = command.split_first() else { return Vec::new() };
    let name = program.rsplit('/').next().unwrap_or(program);
    let script = if name.starts_with("python") || name.starts_with("pypy") {
        python_script(arguments)
    } else {
        let is_script = |first: &&String| INTERPRETERS.contains(&name) && !first.starts_with('-');
        arguments.first().filter(is_script).into_iter().cloned().collect()
    };
    [vec![program.clone()], script].concat()
}

/// The script, or `-m` and the module. Nothing for code that is given with `-c` or on stdin.
fn python_script(arguments: &[String]) -> Vec<String> {
    let mut rest = arguments.iter().map(String::as_str);
    while let Some(word) = rest.next() {
        let letters = match word.strip_prefix('-') {
            None => return vec![word.into()],
            Some("") => break,
            Some(long) if long.starts_with('-') => continue,
            Some(letters) => letters,
        };
        // Options may be joined, as in `-um`. These four take the rest of the word, or the next.
        let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
        let value =
            Some(&letters[at + 1..]).filter(|value| !value.is_empty()).or_else(|| rest.next());
        match (letters.as_bytes()[at], value) {
            (b'm', Some(module)) => return vec!["-m".into(), module.into()],
            (b'c', _) => break,
            _ => {}
        }
    }
    Vec::new()
}

/// Cuts a command line to `room` bytes, counting one between words.
pub fn shortened(command: Vec<String>, mut room: usize) -> Vec<String> {
    let fit = |mut word: String| {
        room = room.checked_sub(1)?;
        word.truncate(limits::cut(word.as_bytes(), room).len());
        room -= word.len();
        Some(word)
    };
    command.into_iter().map_while(fit).collect()
}
