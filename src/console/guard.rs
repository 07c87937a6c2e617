//! Who gets in: the Host check, the cookie, and the headers that confine a page.

use std::{net::IpAddr, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    body::{Body, to_bytes},
    extract::{RawQuery, Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use deedbook_proto::hash;

use super::{
    Console, frame,
    link::{Link, ROOT},
    text,
};
use crate::{Error, ErrorKind, Result, export::Requester};

const FORM_BYTES_MAX: usize = 1 << 17;
const FORM_TIMEOUT: Duration = Duration::from_secs(10);
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

fn value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    value(headers, "host")?.parse().ok().filter(|it: &Authority| !it.as_str().contains('@'))
}

/// Another site can point a name of its own at this address, but cannot be served from an address.
fn is_own(host: &str, names: &[String]) -> bool {
    let mut names = names.iter().map(String::as_str).chain(["localhost"]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.any(|name| name.eq_ignore_ascii_case(host))
}

fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    match (value(headers, "sec-fetch-site"), value(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|it| it.1) != value(headers, "host"),
        (None, None) => false,
    }
}

pub(super) async fn protect(
    State(console): State<Arc<Console>>,
    mut request: Request,
    next: Next,
) -> Response {
    // HTTP/2 names the host in the URI.
    if let Some(Ok(host)) = request.uri().authority().map(|host| host.as_str().parse()) {
        request.headers_mut().insert(header::HOST, host);
    }
    let headers = request.headers();
    let mut response = if !authority(headers).is_some_and(|it| is_own(it.host(), &console.hosts)) {
        let advice = "The console does not answer to this host name. Use its IP address, or add \
                      the name to `console_hosts` in the server's settings.\n";
        (StatusCode::MISDIRECTED_REQUEST, advice).into_response()
    } else if request.method() == Method::POST && is_from_elsewhere(headers) {
        (StatusCode::FORBIDDEN, "The form was sent from another site.\n").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Browsers share cookies among a host's ports, and two consoles must not sign each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = authority(headers).and_then(|authority| authority.port_u16());
    port.map_or("deedbook".into(), |port| format!("deedbook-{port}"))
}

fn token(headers: &HeaderMap) -> Option<String> {
    let bearer = value(headers, "authorization").and_then(|value| value.split_once(' '));
    if let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        return Some(token.trim().to_owned());
    }
    let start = format!("{}=", cookie_name(headers));
    // Another program's cookie on this host need not be ASCII.
    let lines = headers.get_all(header::COOKIE).iter();
    let mut cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let held = cookies.find_map(|cookie| cookie.trim_ascii().strip_prefix(start.as_bytes()))?;
    String::from_utf8(hex::decode(held).ok()?).ok()
}

/// Who the sender is, or why its token was refused if it gave one.
pub(super) fn requester(
    console: &Console,
    headers: &HeaderMap,
) -> Result<Requester, Option<Error>> {
    let token = token(headers).ok_or(None)?;
    let scope = console.backend.scope(&token).map_err(Some)?;
    Ok(Requester { scope, token: Some(hash::token(&token)) })
}

/// Whether another site led the browser here. A typed address or a bookmark is the user's own act.
pub(super) fn is_linked_from_elsewhere(headers: &HeaderMap) -> bool {
    value(headers, "sec-fetch-site") != Some("none") && is_from_elsewhere(headers)
}

pub(super) async fn form(body: Body) -> Result<Link> {
    match tokio::time::timeout(FORM_TIMEOUT, to_bytes(body, FORM_BYTES_MAX)).await {
        Ok(Ok(body)) => Ok(Link::parse("", &String::from_utf8_lossy(&body))),
        _ => Err(Error::new(ErrorKind::TooLarge, "the form was too long, or came too slowly")),
    }
}

/// Without a token, the cookie is removed.
fn redirect(console: &Console, headers: &HeaderMap, token: Option<&str>, to: &str) -> Response {
    // Behind a proxy, only the browser knows that there is TLS.
    let is_secure =
        console.is_tls || value(headers, "origin").is_some_and(|it| it.starts_with("https:"));
    // Lax, so that a link in a chat opens signed in. Such a link cannot cause a record.
    let cookie = format!(
        "{}={}; Path={ROOT}; HttpOnly; SameSite=Lax{}{}",
        cookie_name(headers),
        hex::encode(token.unwrap_or_default()),
        if is_secure { "; Secure" } else { "" },
        if token.is_none() { "; Max-Age=0" } else { "" },
    );
    let home = Link::to("").to_string();
    let is_inside = to.starts_with(&home) && to.bytes().all(|byte| byte.is_ascii_graphic());
    ([(header::SET_COOKIE, cookie)], Redirect::to(if is_inside { to } else { &home }))
        .into_response()
}

#[derive(Template)]
#[template(path = "sign_in.html", config = "src/console/askama.toml")]
struct SignIn<'a> {
    next: &'a str,
    advice: &'a str,
    refusal: Option<String>,
}

pub(super) fn sign_in_form(console: &Console, next: &str, refusal: Option<&Error>) -> Response {
    let refusal = refusal.map(|error| text::sentence(&error.to_string()));
    let form = SignIn { next, advice: console.backend.how_to_sign_in(), refusal };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
    (challenge, frame::html(StatusCode::UNAUTHORIZED, &form)).into_response()
}

pub(super) async fn sign_in(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let form = match form(body).await {
        Ok(form) => form,
        Err(error) => return frame::bare_failure(&error),
    };
    let [token, next] = ["token", "next"].map(|name| form.get(name).unwrap_or_default().trim());
    match console.backend.scope(token) {
        Ok(_) => redirect(&console, &headers, Some(token), next),
        Err(error) => sign_in_form(&console, next, Some(&error)),
    }
}

pub(super) async fn follow_link(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    RawQuery(text): RawQuery,
) -> Response {
    let link = Link::parse("", &text.unwrap_or_default());
    match link.get("code").and_then(|code| console.backend.redeem(code)) {
        Some(token) => redirect(&console, &headers, Some(&token), ""),
        None => sign_in_form(&console, "", None),
    }
}

pub(super) async fn sign_out(State(console): State<Arc<Console>>, headers: HeaderMap) -> Response {
    redirect(&console, &headers, None, "")
}
