//! One spelling for each resource, so that two names of the same thing meet.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What a path must escape to be part of a URI.
const PATH_ESCAPES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The normal URI of a path or URI. A relative path starts from `cwd`, or from `file://.` if that
/// is not known. Symbolic links are not followed: the files may be on another machine.
pub fn normalise(name: &str, cwd: &str) -> String {
    match split_scheme(name) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => file_uri(rest),
        Some((scheme, rest)) => other_uri(&scheme.to_ascii_lowercase(), rest),
        None => path_uri(name, cwd),
    }
}

/// Whether `uri` is `ancestor` or lies below it. Both are normal.
pub fn is_within(uri: &str, ancestor: &str) -> bool {
    uri.strip_prefix(ancestor).is_some_and(|rest| {
        rest.is_empty() || ancestor.ends_with('/') || rest.starts_with(['/', '?'])
    })
}

/// Every normal URI that `uri` is within, itself included.
pub fn ancestors(uri: &str) -> impl Iterator<Item = &str> {
    let cuts = uri.match_indices(['/', '?']).map(|(at, _)| at);
    // Only the first slashes, as in `k8s://` and `file:///`, can end a normal URI.
    let roots = uri.match_indices('/').take(3).map(|(at, _)| at + 1);
    cuts.chain(roots).chain([uri.len()]).map(|end| &uri[..end])
}

/// Whether a name has no folder and no scheme, as `notes.txt` has not.
pub fn is_bare_name(name: &str) -> bool {
    !name.contains(['/', '\\', ':']) && !matches!(name, "" | "." | ".." | "~")
}

/// The `~` spelling of a normal URI that lies where home folders usually are.
pub fn in_home(uri: &str) -> Option<String> {
    let path = uri.strip_prefix("file:///")?;
    let path = if has_drive(path) { path.get(3..)? } else { path };
    let below = match path.split_once('/').unwrap_or((path, "")) {
        ("root", below) => below,
        ("home" | "Users", rest) if !rest.is_empty() => rest.split_once('/').map_or("", |it| it.1),
        _ => return None,
    };
    Some(if below.is_empty() { "file://~".into() } else { format!("file://~/{below}") })
}

/// The drive's path for one that Git Bash, Cygwin or WSL spells `/c/dev`, `/cygdrive/c/dev` or
/// `/mnt/c/dev`.
pub(crate) fn on_drive(path: &str) -> Option<String> {
    let path = ["/cygdrive", "/mnt"].iter().find_map(|it| path.strip_prefix(it)).unwrap_or(path);
    let path = path.strip_prefix('/')?;
    let (letter, below) = path.split_once('/').unwrap_or((path, ""));
    let is_letter = letter.len() == 1 && letter.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_letter.then(|| format!("{letter}:/{below}"))
}

/// The host of a normal URI, without its port.
pub(crate) fn host(uri: &str) -> &str {
    let rest = uri.split_once("://").map_or(uri, |(_, rest)| rest);
    let authority = rest.split(['/', '?']).next().unwrap_or(rest);
    let port = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
    port.map_or(authority, |(host, _)| host)
}

/// For people: a file as its path, anything else as it is.
pub fn display(uri: &str) -> Cow<'_, str> {
    match uri.strip_prefix("file://") {
        Some(path) if path.starts_with(['/', '.', '~']) => {
            percent_decode_str(path).decode_utf8_lossy()
        }
        _ => uri.into(),
    }
}

fn split_scheme(name: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = name.split_once(':')?;
    let rest = rest.strip_prefix("//")?;
    // One letter is a Windows drive.
    let plausible = scheme.len() > 1
        && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    plausible.then_some((scheme, rest))
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

fn is_windows(path: &str) -> bool {
    has_drive(path) || path.starts_with(r"\\")
}

fn is_home(path: &str) -> bool {
    path == "~" || path.starts_with("~/")
}

fn path_uri(path: &str, cwd: &str) -> String {
    // A drive's folder shows as `/C:/dev`.
    let cwd = cwd.strip_prefix('/').filter(|rest| has_drive(rest)).unwrap_or(cwd);
    if let Some(path) = is_windows(cwd).then(|| on_drive(path)).flatten() {
        return join_file("", &path);
    }
    let rooted = |path: &str| path.starts_with('/') || is_windows(path) || is_home(path);
    let whole: Cow<str> =
        if rooted(path) || cwd.is_empty() { path.into() } else { format!("{cwd}/{path}").into() };
    if is_windows(&whole) {
        let whole = whole.strip_prefix(r"\\?\").unwrap_or(&whole).replace('\\', "/");
        return match whole.strip_prefix("//") {
            Some(share) => {
                let (host, path) = share.split_once('/').unwrap_or((share, ""));
                join_file(&host.to_ascii_lowercase(), path)
            }
            None => join_file("", &whole),
        };
    }
    match whole.strip_prefix('~').filter(|_| is_home(&whole)) {
        Some(below) => join_file("~", below),
        None => join_file(if whole.starts_with('/') { "" } else { "." }, &whole),
    }
}

fn file_uri(rest: &str) -> String {
    let rest = percent_decode_str(rest).decode_utf8_lossy();
    if has_drive(&rest) {
        return path_uri(&rest, "");
    }
    let (host, path) = rest.split_once('/').unwrap_or((&rest, ""));
    let host = host.to_ascii_lowercase();
    join_file(if host == "localhost" { "" } else { &host }, path)
}

fn join_file(host: &str, path: &str) -> String {
    let mut uri = String::with_capacity(host.len() + path.len() + 8);
    uri.push_str("file://");
    uri.extend(utf8_percent_encode(host, PATH_ESCAPES));
    let segments = resolve_dots(path, matches!(host, "." | "~"));
    for (position, segment) in segments.iter().enumerate() {
        uri.push('/');
        if position == 0 && segment.len() == 2 && has_drive(segment) {
            uri.push_str(&segment.to_ascii_uppercase());
        } else {
            uri.extend(utf8_percent_encode(segment, PATH_ESCAPES));
        }
    }
    if host.is_empty() && segments.is_empty() {
        uri.push('/');
    }
    uri
}

/// With `open_ended` the start is not a root, so `..` may climb above it.
fn resolve_dots(path: &str, open_ended: bool) -> Vec<&str> {
    let mut segments: Vec<&str> = Vec::with_capacity(12);
    for segment in path.split('/') {
        match (segment, &segments[..]) {
            ("" | ".", _) => {}
            ("..", [] | [.., ".."]) if open_ended => segments.push(segment),
            ("..", [drive]) if has_drive(drive) => {}
            ("..", _) => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments
}

fn other_uri(scheme: &str, rest: &str) -> String {
    let rest = rest.split_once('#').map_or(rest, |(before, _)| before);
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = location.split_once('/').unwrap_or((location, ""));
    // A user name and password say who connected, not to what.
    let host = authority.rsplit_once('@').map_or(authority, |(_, host)| host).to_ascii_lowercase();
    let scheme = if scheme == "postgresql" { "postgres" } else { scheme };
    let default_port = match scheme {
        "http" | "ws" => ":80",
        "https" | "wss" => ":443",
        "ssh" => ":22",
        "postgres" => ":5432",
        _ => "",
    };
    let mut uri = [scheme, "://", host.strip_suffix(default_port).unwrap_or(&host)].concat();
    for segment in resolve_dots(path, false) {
        uri.extend(["/", segment]);
    }
    if !query.is_empty() {
        uri.extend(["?", query]);
    }
    uri
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPELLINGS: &[(&str, &str, &str)] = &[
        ("/srv/app/../db//x/./", "", "file:///srv/db/x"),
        ("../b c.txt", "/srv/app", "file:///srv/b%20c.txt"),
        ("/../..", "", "file:///"),
        ("../x", "", "file://./../x"),
        ("~/.ssh/id", "/srv", "file://~/.ssh/id"),
        ("100%.txt", "/a", "file:///a/100%25.txt"),
        (r"a\b", "/srv", "file:///srv/a%5Cb"),
        (r"c:\Users\..\..\dev\a.rs", "", "file:///C:/dev/a.rs"),
        (r"src\a.rs", r"C:\dev", "file:///C:/dev/src/a.rs"),
        ("/c/dev/a.rs", r"C:\dev", "file:///C:/dev/a.rs"),
        ("/c/dev/a.rs", "/srv", "file:///c/dev/a.rs"),
        (r"\\Files\share\a", "", "file://files/share/a"),
        ("FILE://localhost/srv/%61", "", "file:///srv/a"),
        ("file:///c:/dev", "", "file:///C:/dev"),
        ("HTTPS://me:pw@Example.com:443/a/../b/?q=1#top", "", "https://example.com/b?q=1"),
        ("postgresql://db:5432/shop/orders", "", "postgres://db/shop/orders"),
        ("k8s://prod/api/", "/srv", "k8s://prod/api"),
        ("k8s://", "", "k8s://"),
    ];

    #[test]
    fn spellings_meet_and_stay() {
        for (name, cwd, normal) in SPELLINGS {
            assert_eq!(normalise(name, cwd), *normal, "{name}");
            assert_eq!(normalise(normal, "/elsewhere"), *normal);
        }
    }

    #[test]
    fn below_means_whole_segments() {
        assert!(is_within("file:///srv/app/a", "file:///srv/app"));
        assert!(is_within("file:///srv", "file:///"));
        assert!(is_within("https://a.example/b?q", "https://a.example/b"));
        assert!(!is_within("file:///srv/apple", "file:///srv/app"));
    }

    #[test]
    fn ancestors_hold_everything_that_a_resource_is_within() {
        let normal = SPELLINGS.iter().map(|(.., normal)| *normal);
        let all: Vec<&str> =
            normal.chain(["file:///srv", "https://example.com/b", "k8s://prod"]).collect();
        for (uri, other) in all.iter().flat_map(|uri| all.iter().map(move |other| (uri, other))) {
            assert_eq!(
                ancestors(uri).any(|found| found == *other),
                is_within(uri, other),
                "{uri} {other}"
            );
        }
    }
}
