//! What a request is called. Names stay few whatever clients send, and hold no value of a parameter.

const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"];
const OTHER_METHOD: &str = "OTHER";
pub const NO_ROUTE: &str = "(no route)";
/// For an app that has no routes to read. Any part of a path may be a user's name or a token.
pub const ANY_PATH: &str = "(any path)";

pub struct Route {
    /// Such as `/users/{id:int}/files/{name:path}`.
    pub template: String,
    /// Empty if it takes any.
    pub methods: Vec<String>,
}

pub fn method_name(method: &str) -> &'static str {
    METHODS.into_iter().find(|known| *known == method).unwrap_or(OTHER_METHOD)
}

/// A segment of a template as the text before its parameters, those, and the text after them.
fn around_parameters(segment: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = segment.split_once('{')?;
    let (parameters, after) = rest.rsplit_once('}')?;
    Some((before, parameters, after))
}

fn fits_converter(parameter: &str, value: &str) -> bool {
    let is_allowed = |letter: char| match parameter.rsplit_once(':') {
        Some((_, "int")) => letter.is_ascii_digit(),
        Some((_, "float")) => letter.is_ascii_digit() || letter == '.',
        Some((_, "uuid")) => letter.is_ascii_hexdigit() || letter == '-',
        _ => true,
    };
    !value.is_empty() && (parameter.contains('{') || value.chars().all(is_allowed))
}

fn matches(template: &str, path: &str) -> bool {
    // Most routes differ before their first parameter, which is quick to see.
    let difference = template
        .bytes()
        .zip(path.bytes())
        .find(|(wanted, given)| wanted != given || *wanted == b'{');
    if difference.is_some_and(|(wanted, _)| wanted != b'{') {
        return false;
    }
    let mut segments = path.split('/');
    for wanted in template.split('/') {
        let Some(segment) = segments.next() else { return false };
        let fits = match around_parameters(wanted) {
            None => segment == wanted,
            Some((before, parameter, _)) if parameter.ends_with(":path") => {
                let ending = template.rsplit('}').next().unwrap_or_default();
                return segment.starts_with(before) && path.ends_with(ending);
            }
            Some((before, parameter, after)) => {
                let value = segment.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
                value.is_some_and(|value| fits_converter(parameter, value))
            }
        };
        if !fits {
            return false;
        }
    }
    segments.next().is_none()
}

/// As Starlette chooses: the first route with that path and method, or else the first with that path.
pub fn template_of<'a>(routes: &'a [Route], method: &str, path: &str) -> Option<&'a str> {
    let mut with_path = routes.iter().filter(|route| matches(&route.template, path)).peekable();
    let first = *with_path.peek()?;
    let takes_method =
        |route: &&Route| route.methods.is_empty() || route.methods.iter().any(|own| own == method);
    Some(&with_path.find(takes_method).unwrap_or(first).template)
}
