//! From a page's URL to its response.

use axum::response::Response;
use deedbook_query::{Completeness, Query};

use super::{
    backend::Backend, frame, link::Link, pages::Page, request::PageRequest, sheet::Shown, text,
};
use crate::{Error, Result, export::Requester};

/// Parses the parameters of a page's URL.
fn query(page: &Page, here: &Link) -> Result<Query> {
    // A parameter that the page would neither apply nor show must not seem to have been applied.
    let taken = page.parameter_names();
    if let Some((name, _)) = here.parameters().find(|(name, _)| !taken.contains(name)) {
        let name = text::clipped(name, 40);
        let taken = if taken.is_empty() { "none".to_owned() } else { taken.join(", ") };
        return Err(Error::invalid(format!(
            "this page has no parameter `{name}`; it takes {taken}"
        )));
    }
    let encoded = here.clone().with("format", "").encoded();
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(encoded.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Error::invalid(format!("bad parameter {error}")))
}

/// Answers a request for a page with the page in its frame, a download or a failure.
pub(super) fn respond(
    page: &'static Page,
    backend: &dyn Backend,
    requester: &Requester,
    here: Link,
) -> Response {
    let mut completeness = Completeness::default();
    let shown = query(page, &here).and_then(|query| {
        let opened = &backend.open()?;
        let request = PageRequest::new(opened, backend, requester, &here, query);
        let shown = match page.list.as_ref().zip(here.get("format")) {
            Some((list, format)) => (list.download)(&request, format).map(Shown::File),
            None => (page.show)(&request),
        };
        completeness = request.into_completeness();
        shown
    });
    let reader =
        frame::Reader { scope: &requester.scope, can_export_signed: backend.signs_exports() };
    match shown {
        Ok(Shown::File(response)) => response,
        Ok(Shown::Sheet(sheet)) => frame::around(page, &here, reader, &completeness, Ok(*sheet)),
        Err(error) => frame::around(page, &here, reader, &completeness, Err(error)),
    }
}
