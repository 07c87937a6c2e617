//! curl and wget.

use deedbook_proto::v1::Verb::{self, Connect, Create, Delete, Read, Update};

use super::files::inside;
use crate::touch::shell::{call::Call, options::Options, word::Word};

const CURL_FLAGS: &str = "s|silent S|show-error L|location f|fail|fail-with-body k|insecure \
    v|verbose i|include I|head G|get g|globoff N|no-buffer 4 6 #|progress-bar compressed http1.1 \
    http2 tlsv1.2 create-dirs no-progress-meter O|remote-name X|request= H|header= A|user-agent= \
    e|referer= u|user= m|max-time= connect-timeout= retry= retry-delay= proto= w|write-out= url= \
    o|output= D|dump-header= c|cookie-jar= T|upload-file= d|data|data-binary|data-ascii|json= \
    data-raw= data-urlencode= F|form= b|cookie= cacert=";
const WGET_FLAGS: &str = "q|quiet v|verbose c|continue S|server-response spider show-progress \
    no-verbose no-check-certificate O|output-document= P|directory-prefix= o|output-file= \
    T|timeout= t|tries= U|user-agent= header= user= password= method= post-data= body-data= \
    post-file= body-file=";

pub fn curl(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, CURL_FLAGS)?;
    let sends = options.has_any("d data-raw data-urlencode F") && !options.has("G");
    let method = match options.value("X") {
        Some(method) => method.known(),
        None if options.has("T") => Some("PUT"),
        None => Some(if sends { "POST" } else { "GET" }),
    };
    let urls: Vec<&Word> = options.operands.iter().copied().chain(options.values("url")).collect();
    // Its status is that of the last transfer.
    call.is_certain &= urls.len() == 1;
    for url in urls {
        // curl expands these itself.
        if url.text.contains(['{', '[']) && !options.has("g") {
            call.opaque();
            continue;
        }
        request(call, url, method, options.has("f"));
        if options.has("O") {
            call.file(&download(&Word::literal("."), url), Update);
        }
    }
    call.streams(options.values("T cacert"), Read);
    for value in options.values("d H w") {
        if value.text.starts_with('@') {
            call.streams([&value.after(1)], Read)
        } else {
            call.opaque_if(value.text.is_empty() && value.known().is_none())
        }
    }
    for field in options.values("F data-urlencode") {
        let at = field.text.find(['=', '@']).unwrap_or(field.text.len());
        if field.text[at..].starts_with("=@") && options.has("F") && !field.text.contains(';') {
            call.streams([&field.after(at + 2)], Read);
        } else {
            let names_file =
                ["@", "=@", "=<"].iter().any(|mark| field.text[at..].starts_with(mark));
            call.opaque_if(names_file || field.known().is_none());
        }
    }
    call.streams(options.values("b").filter(|cookie| !cookie.text.contains('=')), Read);
    call.streams(options.values("o D c"), Update);
    Some(())
}

pub fn wget(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, WGET_FLAGS)?;
    let method = match options.value("method") {
        Some(method) => method.known(),
        None => Some(if options.has_any("post-data post-file") { "POST" } else { "GET" }),
    };
    let here = Word::literal(".");
    for url in &options.operands {
        request(call, url, method, true);
        if !options.has_any("O spider") {
            call.file(&download(options.value("P").unwrap_or(&here), url), Create);
        }
    }
    call.files(options.values("post-file body-file"), Read);
    call.streams(options.values("O o"), Update);
    Some(())
}

/// `checks_status` says that the program fails if the server refuses.
fn request(call: &mut Call, url: &Word, method: Option<&str>, checks_status: bool) {
    let Some(url) = url.known().filter(|url| !url.is_empty()) else { return call.opaque() };
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return call.opaque();
    }
    call.url(&url, Connect);
    let verb: Verb = match method.map(str::to_ascii_uppercase).as_deref() {
        Some("GET" | "HEAD" | "OPTIONS") => return,
        Some("POST") => Create,
        Some("PUT" | "PATCH") => Update,
        Some("DELETE") => Delete,
        _ => return call.opaque(),
    };
    let is_certain = call.is_certain;
    call.is_certain &= checks_status;
    call.url(&url, verb);
    call.is_certain = is_certain;
}

/// The file that a URL is saved as, where that is plain.
fn download(directory: &Word, url: &Word) -> Word {
    let location = url.text.split_once("://").map_or(&*url.text, |(_, location)| location);
    let is_plain =
        location.contains('/') && !location.ends_with('/') && !location.contains(['?', '#', '%']);
    if is_plain { inside(directory, url) } else { Word::unknown() }
}
