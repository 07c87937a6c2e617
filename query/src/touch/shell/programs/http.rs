//! curl and wget.

use deedbook_proto::v1::Verb::{self, Connect, Create, Delete, Read, Update};

use super::files::inside;
use crate::touch::{
    resource,
    shell::{
        call::{Call, Input},
        reading::{Audience, LossKind},
        word::{Word, is_among},
    },
};

const CURL_FLAGS: &str = "s|silent S|show-error L|location f|fail|fail-with-body k|insecure \
    v|verbose i|include I|head G|get g|globoff N|no-buffer 4 6 #|progress-bar compressed http1.1 \
    http2 tlsv1.2 tlsv1.3 create-dirs no-progress-meter O|remote-name X|request= H|header= \
    A|user-agent= e|referer= u|user= m|max-time= connect-timeout= retry= retry-delay= \
    retry-all-errors retry-connrefused max-redirs= proto= oauth2-bearer= r|range= w|write-out= url= \
    o|output= D|dump-header= c|cookie-jar= T|upload-file= d|data|data-binary|data-ascii|json= \
    data-raw= data-urlencode= F|form= form-string= b|cookie= cacert=";
const WGET_FLAGS: &str = "q|quiet v|verbose c|continue S|server-response spider show-progress \
    no-verbose no-check-certificate O|output-document= P|directory-prefix= o|output-file= \
    T|timeout= t|tries= U|user-agent= header= user= password= method= post-data= body-data= \
    post-file= body-file=";

/// Anyone with the link can read what is sent to these.
const PUBLIC_HOSTS: &str = "pastebin.com paste.rs dpaste.com dpaste.org hastebin.com termbin.com \
    ix.io sprunge.us 0x0.st transfer.sh file.io tmpfiles.org catbox.moe webhook.site";
/// A GraphQL mutation with one of these in its name deletes something.
const DELETING_WORDS: [&str; 5] = ["delete", "destroy", "purge", "wipe", "drop"];

pub fn curl(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, CURL_FLAGS)?;
    let body: Vec<&Word> = options.values("d data-raw data-urlencode F form-string").collect();
    let method = match options.value("X") {
        Some(method) => method.known(),
        None if options.has("T") => Some("PUT"),
        None => Some(if body.is_empty() || options.has("G") { "GET" } else { "POST" }),
    };
    let urls: Vec<&Word> = options.operands.iter().copied().chain(options.values("url")).collect();
    // Its status is that of the last transfer.
    call.is_certain &= urls.len() == 1;
    call.streams(options.values("T"), Read);
    for value in options.values("d H") {
        if value.text.starts_with('@') {
            call.streams([&value.after(1)], Read)
        } else {
            call.opaque_if(value.text.is_empty() && value.known().is_none())
        }
    }
    for field in options.values("F") {
        match field.text.split_once('=') {
            Some((name, value)) if value.starts_with(['@', '<']) => {
                let mut path = field.after(name.len() + 2);
                path.text.truncate(path.text.find(';').unwrap_or(path.text.len()));
                call.streams([&path], Read);
            }
            Some((_, value)) => call.opaque_if(value.is_empty() && field.known().is_none()),
            None => call.opaque(),
        }
    }
    for field in options.values("data-urlencode") {
        match field.text.find(['=', '@']) {
            Some(at) if field.text[at..].starts_with('@') => {
                call.streams([&field.after(at + 1)], Read)
            }
            found => call.opaque_if(found.is_none() && field.known().is_none()),
        }
    }
    for url in urls {
        // curl expands these itself.
        if url.text.contains(['{', '[']) && !options.has("g") {
            call.opaque();
            continue;
        }
        let mut target = url.clone();
        let has_no_name = url.text.ends_with('/') || url.text.matches('/').count() == 2;
        if let Some(file) = options.value("T").filter(|file| has_no_name && !file.is("-")) {
            target = inside(url, file);
        }
        if options.has("G") {
            add_query(&mut target, &body, options.has("data-urlencode"));
        }
        let checks_status = options.has("f");
        Request { command: "curl", url: &target, method, body: &body, checks_status }.list(call);
        if options.has("O") {
            call.file(&download(&Word::literal("."), url), Update);
        }
    }
    call.streams(options.values("cacert"), Read);
    call.streams(options.values("b").filter(|cookie| !cookie.text.contains('=')), Read);
    call.streams(options.values("o D c"), Update);
    for format in options.values("w") {
        for rest in format.known().filter(|it| !it.starts_with('@'))?.split("%output{").skip(1) {
            call.file(&Word::literal(rest.split('}').next()?.trim_start_matches(">>")), Update);
        }
    }
    Some(())
}

/// With `-G`, curl puts its data in the URL.
fn add_query(url: &mut Word, fields: &[&Word], may_encode: bool) {
    for field in fields {
        let is_plain = |text: &&str| {
            let is_unreserved = |it: char| it.is_ascii_alphanumeric() || "=-._~".contains(it);
            !text.starts_with('@') && (!may_encode || text.chars().all(is_unreserved))
        };
        // The URL without its query stands for all below it.
        let Some(text) = field.known().filter(is_plain) else { return };
        url.text.push(if url.text.contains('?') { '&' } else { '?' });
        url.text.push_str(text);
    }
}

pub fn wget(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, WGET_FLAGS)?;
    let method = match options.value("method") {
        Some(method) => method.known(),
        None => Some(if options.has_any("post-data post-file") { "POST" } else { "GET" }),
    };
    let here = Word::literal(".");
    let body: Vec<&Word> = options.values("post-data body-data").collect();
    call.files(options.values("post-file body-file"), Read);
    for url in &options.operands {
        Request { command: "wget", url, method, body: &body, checks_status: true }.list(call);
        if options.has_any("O spider") {
            continue;
        }
        let path = download(options.value("P").unwrap_or(&here), url);
        if options.has("c") {
            call.file(&path, Update);
        } else {
            // If the file is there, it writes `NAME.1`.
            let numbered = Word { text: format!("{}.*", path.text), is_glob: true, ..path.clone() };
            call.perhaps(|call| call.files([&path, &numbered], Create));
        }
    }
    call.streams(options.values("O o"), Update);
    Some(())
}

/// One HTTP request.
pub struct Request<'a> {
    pub command: &'a str,
    pub url: &'a Word,
    /// `None` if it is not known.
    pub method: Option<&'a str>,
    pub body: &'a [&'a Word],
    /// The program fails if the server refuses.
    pub checks_status: bool,
}

impl Request<'_> {
    /// The files that it sends must be listed before.
    pub fn list(&self, call: &mut Call) {
        let text = &self.url.text;
        let url = if text.contains("://") { text.clone() } else { format!("http://{text}") };
        let is_http = url.starts_with("http://") || url.starts_with("https://");
        let uri = (is_http && self.url.known().is_some_and(|it| !it.is_empty()))
            .then(|| resource::normalise(&url, ""));
        // Of a URL that ends in something unknown, the host may still be whole.
        let host = url.match_indices(['/', '?']).nth(2).map(|(at, _)| &url[..at]);
        let destination = uri.clone().or(host.map(|host| resource::normalise(host, "")));
        let is_public =
            destination.as_deref().is_some_and(|it| is_among(resource::host(it), PUBLIC_HOSTS));
        let audience = if is_public { Audience::Public } else { Audience::Remote };
        call.send(self.command, destination.clone(), audience);
        let method = self.method.map(str::to_ascii_uppercase);
        if method.as_deref() == Some("DELETE") {
            call.lose(LossKind::RemoteData, &format!("{} DELETE", self.command), uri.clone());
        } else if method.as_deref() == Some("POST") && uri.as_deref().is_some_and(ends_in_deletion)
        {
            call.lose(LossKind::RemoteData, &format!("{} POST", self.command), uri.clone());
        } else if let Some(name) = self.deleting_mutation(call.input) {
            call.lose_named(LossKind::RemoteData, "a GraphQL mutation", uri.clone(), Some(name));
        }
        let Some(uri) = uri else {
            call.flow.note(destination.as_deref().unwrap_or_default(), Connect);
            return call.opaque();
        };
        call.url(&uri, Connect);
        let verb: Verb = match method.as_deref() {
            Some("GET" | "HEAD" | "OPTIONS") => return,
            Some("POST") => Create,
            Some("PUT" | "PATCH") => Update,
            Some("DELETE") => Delete,
            _ => return call.opaque_because("uses a method that is not known"),
        };
        if self.checks_status {
            call.url(&uri, verb);
        } else {
            call.perhaps(|call| call.url(&uri, verb));
        }
    }

    /// The name of a GraphQL mutation in the body that deletes something.
    fn deleting_mutation<'t>(&'t self, input: &'t Input) -> Option<&'t str> {
        let piped = match input {
            Input::Text(text) => Some(text.as_str()),
            _ => None,
        };
        self.body.iter().map(|word| word.text.as_str()).chain(piped).find_map(|text| {
            let (_, fields) = text.split_once("mutation")?.1.split_once('{')?;
            let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
            let mut names = fields
                .split('(')
                .filter_map(|it| it.trim_end().rsplit(|it| !is_in_name(it)).next());
            names
                .find(|name| DELETING_WORDS.iter().any(|it| name.to_ascii_lowercase().contains(it)))
        })
    }
}

/// Whether an address ends in a verb that deletes, as `/projects/7/delete` does.
fn ends_in_deletion(uri: &str) -> bool {
    let last = uri.split('?').next().unwrap_or(uri).rsplit('/').next().unwrap_or_default();
    matches!(last, "delete" | "destroy" | "wipe" | "_delete_by_query")
}

/// The file that a URL is saved as, where that is plain.
fn download(directory: &Word, url: &Word) -> Word {
    let location = url.text.split_once("://").map_or(&*url.text, |(_, location)| location);
    let is_plain =
        location.contains('/') && !location.ends_with('/') && !location.contains(['?', '#', '%']);
    if is_plain { inside(directory, url) } else { Word::unknown() }
}
