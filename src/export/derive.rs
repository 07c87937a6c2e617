//! Making a CSV, a report or another document from a bundle, so that an auditor needs to trust no
//! one else's. Nothing signs or records it.

use std::io::Write;

use deedbook_query::{
    Cause, Query, Snapshot,
    answers::ActionRow,
    export::{Census, Criteria, Extract, Others, Population, Sample},
    text::counted,
};

use super::{
    document::{Document, Provenance},
    pipe,
};
use crate::{Result, bundle::Bundle, manifest::Format};

/// What a document that was made from a bundle holds.
pub(crate) struct Derived {
    pub rows: u64,
    pub filter: Criteria,
    pub census: Census,
    pub notes: Vec<String>,
    /// Whether the filter reaches what the bundle withholds, or what was erased.
    pub is_partial: bool,
}

/// Writes the bundle's actions, by the rule that it was made by. `query` overrides its filter.
pub(crate) fn derive(
    bundle: &Bundle,
    format: Format,
    query: &Query,
    sample: Option<&Sample>,
    out: &mut (dyn Write + Send),
) -> Result<Derived> {
    let manifest = bundle.manifest();
    let reader = bundle.reader();
    let filter = manifest.claim().filter.overridden_by(query, reader.now)?;
    let rule = bundle.period_rule();
    let mut population = Population::select(reader, bundle.size(), &filter, rule, Others::Shown)?;

    let mut probe = filter.query();
    probe.limit = Some(1);
    let completeness = bundle.ask::<ActionRow>(&probe)?.completeness;
    let is_withheld = population.has_withheld_content()? || completeness.has(Cause::Withheld);
    let is_partial = is_withheld || !completeness.is_conclusive();
    let mut notes = vec![format!(
        "this was made from a bundle of {}, and is not signed; only verifying the bundle shows whose it is",
        manifest.claim().filter
    )];
    if is_withheld {
        notes.push("this is INCOMPLETE, as its filter reaches what the bundle withholds".into());
    }
    if let Some(withheld) = bundle.withheld().filter(|it| it.is_excerpt || is_withheld) {
        notes.push(withheld.note());
    }
    if let Some(sample) = sample {
        let all = counted(population.count(), "action");
        population.draw(sample)?;
        let drawn = population.count();
        notes.push(format!("this is a sample of {drawn} of {all}, by the seed `{}`", sample.seed));
    }
    notes.extend(Extract::new(&population).notes()?);

    let document = Document {
        population: &population,
        provenance: Provenance::Bundle,
        checkpoint: manifest.checkpoint(),
        cosignatures: manifest.claim().witnessed.len(),
        notes: &notes,
        now: reader.now,
    };
    let (rows, _) = pipe::through(out, |pipe| document.write(format, pipe, &|_| ()))?;
    let census = population.census().clone();
    Ok(Derived { rows, filter, census, notes, is_partial })
}
