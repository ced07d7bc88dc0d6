//! Suggests a name for one that is misspelt.

/// The choice that is fewest edits away, unless even that is far.
pub(crate) fn nearest<T>(
    name: &str,
    choices: impl Iterator<Item = (T, String)>,
) -> Option<(T, String)> {
    let scored = choices.map(|choice| (strsim::osa_distance(name, &choice.1), choice));
    let (distance, choice) = scored.min_by_key(|(distance, _)| *distance)?;
    (distance <= (name.len() / 3).max(2)).then_some(choice)
}
