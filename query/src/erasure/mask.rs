//! Masked copies: content with a marker in place of some spans.
//!
//! The spans of details are offsets into their [`joined`] texts.

use bytes::Bytes;
use deedbook_proto::{
    Text,
    hash::{self, SALT_BYTES},
    stream::Draft,
    v1::{self, Details, Header, Kind, Step, Verb, details::Body},
};

use super::decoded::Span;
use crate::{
    engine::masked::MARKER,
    model::{record::Record, touches::touches},
    touch::resource,
};

const SPAN_BYTES: usize = 8;

fn steps(body: &mut Option<Body>) -> Vec<&mut Step> {
    match body {
        Some(Body::Context(context)) => {
            context.nested_call.iter_mut().flat_map(|call| &mut call.step).collect()
        }
        Some(Body::Proposal(proposal)) => proposal.steps.iter_mut().collect(),
        Some(Body::Command(command)) => command.step.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// Visits every text of the details, one at a time.
fn for_each_text(details: &mut Details, edit: &mut dyn FnMut(&mut String)) {
    details.visit_texts(&mut |field| match field {
        Text::Plain(text) | Text::Id(text) | Text::Json(text) | Text::Policy(text) => edit(text),
        Text::Argv(argv) => argv.iter_mut().for_each(&mut *edit),
        Text::Labels(map) | Text::Digests(map) => {
            for (mut name, mut value) in std::mem::take(map) {
                edit(&mut name);
                edit(&mut value);
                map.insert(name, value);
            }
        }
    });
}

/// Every text of the details that is not empty, each followed by a space. A text that was split
/// over a command's arguments is whole again here.
pub(super) fn joined(details: &Details) -> String {
    let mut joined = String::new();
    for_each_text(&mut details.clone(), &mut |text| {
        if !text.is_empty() {
            joined.push_str(text);
            joined.push(' ');
        }
    });
    joined
}

/// The digests that the details state of files, sources and cut texts, in hexadecimal.
pub(super) fn stated_digests(details: &Details) -> Vec<String> {
    let mut body = details.body.clone();
    let of_steps = steps(&mut body).into_iter().flat_map(|step| step.digests.values().cloned());
    let mut stated: Vec<String> = of_steps.collect();
    if let Some(Body::Context(context)) = body {
        stated.push(context.digest);
    }
    stated.extend(details.cuts.iter().map(|cut| hex::encode(&cut.digest)));
    let digits = |digest: &String| digest.rsplit(':').next().unwrap_or_default().to_lowercase();
    stated.iter().map(digits).filter(|digits| !digits.is_empty()).collect()
}

/// Beside the rest of a text, its digest would confirm a guess at the words that are masked.
fn drop_digests(details: &mut Details) {
    for digest in steps(&mut details.body).into_iter().flat_map(|step| step.digests.values_mut()) {
        MARKER.clone_into(digest);
    }
    if let Some(Body::Context(context)) = &mut details.body {
        context.digest.clear();
    }
    for cut in &mut details.cuts {
        cut.digest.clear();
    }
}

/// Masks those of `spans` that reach into a text which starts at `offset`.
fn masked_at(text: &str, offset: usize, spans: &[Span]) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for span in spans.iter().filter(|it| it.start < offset + text.len() && it.end > offset) {
        let start = text.floor_char_boundary(span.start.saturating_sub(offset)).max(done);
        masked.push_str(&text[done..start]);
        masked.push_str(MARKER);
        done = text.ceil_char_boundary((span.end - offset).min(text.len())).max(start);
    }
    masked + &text[done..]
}

/// The details with these spans masked, and without their digests.
pub fn details(details: &Details, spans: &[Span]) -> Details {
    let mut masked = details.clone();
    let mut offset = 0;
    for_each_text(&mut masked, &mut |text| {
        if !text.is_empty() {
            let length = text.len();
            *text = masked_at(text, offset, spans);
            offset += length + 1;
        }
    });
    drop_digests(&mut masked);
    masked
}

/// An attachment with these spans masked. Only text can be masked.
pub fn attachment(bytes: &[u8], spans: &[Span]) -> Option<Vec<u8>> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
    Some(masked_at(text, 0, spans).into_bytes())
}

/// Encrypts or decrypts encoded spans with the salt of their part.
fn crypt(salted: &[u8], spans: &[u8]) -> Vec<u8> {
    let salt = hex::encode(&salted[..SALT_BYTES.min(salted.len())]);
    let pad = (0_u32..).flat_map(|block| hash::source(&["mask", &salt, &block.to_string()]));
    spans.iter().zip(pad).map(|(byte, pad)| byte ^ pad).collect()
}

/// Encodes spans for a [`v1::Mask`] of the part `salted`.
pub(super) fn seal(salted: &[u8], spans: &[Span]) -> Bytes {
    let bounds = spans.iter().flat_map(|span| [span.start as u32, span.end as u32]);
    crypt(salted, &bounds.flat_map(u32::to_be_bytes).collect::<Vec<u8>>()).into()
}

/// Reads what [`seal`] wrote, unless the spans are out of order.
fn open(salted: &[u8], sealed: &[u8]) -> Option<Vec<Span>> {
    let plain = crypt(salted, sealed);
    let (bounds, _) = plain.as_chunks();
    let bounds: Vec<usize> = bounds.iter().map(|it| u32::from_be_bytes(*it) as usize).collect();
    let is_sound = sealed.len().is_multiple_of(SPAN_BYTES) && bounds.is_sorted();
    is_sound.then(|| bounds.chunks_exact(2).map(|span| span[0]..span[1]).collect())
}

/// Each resource that a record touches or was told by, with what it did to it.
fn resources(header: &Header, details: &Details) -> Vec<(Verb, String)> {
    let touched = touches(header, details).into_iter();
    let mut all: Vec<_> = touched.map(|touch| (touch.manner.verb(), touch.resource)).collect();
    if let Some(Body::Context(context)) = &details.body {
        all.push((Verb::Read, resource::normalise(&context.source, &details.cwd)));
    }
    all
}

/// Whether the original names a resource that the copy names neither whole nor up to a marker.
fn hides_resources(header: &Header, original: &Details, masked: &Details) -> bool {
    let shown = resources(header, masked);
    let is_shown = |(verb, name): &(Verb, String)| {
        let is_start_of =
            |it: &str| it.split_once(MARKER).is_some_and(|(it, _)| name.starts_with(it));
        shown.iter().any(|(other, shown)| other == verb && (shown == name || is_start_of(shown)))
    };
    !resources(header, original).iter().all(is_shown)
}

/// Whether the copy would say what the original did not, as a command does without its `--dry-run`.
pub(super) fn invents_resources(header: &Header, original: &Details, masked: &Details) -> bool {
    let named = resources(header, original);
    // An empty name stands for an opaque command.
    let mut whole = resources(header, masked).into_iter().filter(|(_, name)| !name.is_empty());
    whole.any(|shown| !shown.1.contains(MARKER) && !named.contains(&shown))
}

/// Makes the masked copy of a record's part, which is `salted`. `None` if the mask does not fit it.
pub fn copy(record: &Record, mask: &v1::Mask, salted: &[u8]) -> Option<Draft> {
    let source = &record.header;
    let spans = open(salted, &mask.spans)?;
    let mut copy_of = source.copy_of().copied().unwrap_or(v1::MaskedCopy {
        index: record.index,
        part: mask.part,
        kind: source.kind,
        hides_resources: false,
    });
    let mut draft = Draft::default();
    if mask.part == 0 {
        let original = Details::from_salted(salted).ok().filter(|_| copy_of.part == 0)?;
        draft.details = details(&original, &spans);
        let header = source.as_original();
        if invents_resources(&header, &original, &draft.details) {
            return None;
        }
        copy_of.hides_resources |= hides_resources(&header, &original, &draft.details);
    } else {
        draft.attachments.push(attachment(salted.get(SALT_BYTES..)?, &spans)?);
    }
    draft.header = Header {
        kind: Kind::MaskedCopy.into(),
        agent: source.agent.clone(),
        run: source.run.clone(),
        action: source.action.clone(),
        class: source.class.clone(),
        environment: source.environment.clone(),
        time: record.time(),
        outcome: source.as_original().meaningful_outcome().into(),
        masked_copy: Some(Box::new(copy_of)),
        ..Header::default()
    };
    Some(draft)
}
