//! What an erasure by text does to one content part.

use deedbook_proto::v1::{Details, Header, details, governance::Body};
use prost::Message;

use super::{
    decoded::Span,
    mask,
    needle::{Needle, SPANS_MAX},
};
use crate::{answers::fields, model::touches::touches};

/// What must become of a part, so that it holds the text no more.
#[derive(Debug, PartialEq, Eq)]
pub enum Remedy {
    /// It does not hold the text.
    Keep,
    /// The text was not found, but some of the part could not be searched.
    Unsearched,
    /// Masking these spans takes the text out.
    Mask(Vec<Span>),
    /// No mask would do.
    EraseWhole,
}

impl Needle {
    /// Whether it is in what is put together from details: a quoted command, or a resource's name.
    fn is_implied_by(&self, header: &Header, details: &Details) -> bool {
        let is_in = |text: &str| !self.spelled_in(text.as_bytes()).is_empty();
        let is_command = |name: &str| matches!(name, "command" | "step");
        fields(details).iter().any(|(name, text)| is_command(name) && is_in(text))
            || touches(header, details).iter().any(|touch| is_in(&touch.resource))
    }

    /// What must become of a record's details.
    pub fn in_details(&self, header: &Header, details: &Details) -> Remedy {
        let header = header.as_original();
        let found = self.find(mask::joined(details).as_bytes());
        if found.spans.is_empty() {
            return match (self.is_implied_by(&header, details), found.is_partial) {
                (true, _) => Remedy::EraseWhole,
                (false, true) => Remedy::Unsearched,
                (false, false) => Remedy::Keep,
            };
        }
        let masked = mask::details(details, &found.spans);
        let is_sound = found.spans.len() <= SPANS_MAX
            && !self.is_in(mask::joined(&masked).as_bytes())
            && !self.is_implied_by(&header, &masked)
            && !mask::invents_resources(&header, details, &masked);
        if is_sound { Remedy::Mask(found.spans) } else { Remedy::EraseWhole }
    }

    /// As [`Self::in_details`], for stored bytes, which may have fields of a later release.
    pub(super) fn in_encoded_details(&self, header: &Header, encoded: &[u8]) -> Remedy {
        let details = Details::decode(encoded).unwrap_or_default();
        let remedy = self.in_details(header, &details);
        let has_unknown_fields = details.encoded_len() != encoded.len();
        // A masked copy has only the fields that are known.
        if remedy == Remedy::Keep && has_unknown_fields && self.is_in(encoded) {
            return Remedy::Mask(Vec::new());
        }
        remedy
    }

    /// Whether these are the details of a run that acts for the person.
    pub fn is_person_of(&self, details: &Details) -> bool {
        matches!(&details.body, Some(details::Body::Run(run)) if self.identifies(&run.on_behalf_of))
    }

    /// Whether a record's part likely has more of the person than its remedy takes: another form
    /// of the name, or a run that acts for someone whose name holds theirs.
    pub(super) fn leaves_likely_person(&self, part: usize, bytes: &[u8]) -> bool {
        if !self.is_name {
            return false;
        }
        if part > 0 {
            return self.leaves_likely_name(bytes);
        }
        let details = Details::decode(bytes).unwrap_or_default();
        let may_act_for_them = matches!(&details.body, Some(details::Body::Run(run))
            if self.is_in(run.on_behalf_of.as_bytes()));
        may_act_for_them || self.leaves_likely_name(mask::joined(&details).as_bytes())
    }

    /// What must become of an attachment.
    pub fn in_attachment(&self, bytes: &[u8]) -> Remedy {
        let found = self.find(bytes);
        if found.spans.is_empty() {
            return if found.is_partial { Remedy::Unsearched } else { Remedy::Keep };
        }
        match mask::attachment(bytes, &found.spans) {
            Some(masked) if found.spans.len() <= SPANS_MAX && !self.is_in(&masked) => {
                Remedy::Mask(found.spans)
            }
            _ => Remedy::EraseWhole,
        }
    }

    /// Whether it is in one of a header's ids, or in a name that governance gives.
    pub fn is_in_header(&self, header: &Header) -> bool {
        let Header { agent, run, action, class, environment, model_epoch, check, .. } = header;
        let mut ids = vec![agent, run, action, class, environment, model_epoch, check];
        ids.extend([&header.incident, &header.parent_run]);
        let enrolment = match header.governance_body() {
            Some(Body::Genesis(genesis)) => genesis.admin.as_ref(),
            Some(Body::Enrolment(enrolment)) => Some(enrolment),
            _ => None,
        };
        if let Some(key) = enrolment {
            ids.extend([&key.name, &key.principal, &key.run].into_iter().chain(&key.agents));
        }
        match header.governance_body() {
            Some(Body::Genesis(genesis)) => ids.push(&genesis.origin),
            Some(Body::Token(token)) => ids.extend(token.agents.iter().chain([&token.name])),
            Some(Body::Freeze(it)) => ids.extend([&it.agent, &it.class, &it.environment]),
            Some(Body::Erasure(it)) => {
                ids.extend(it.runs.iter().flat_map(|it| [&it.agent, &it.run]))
            }
            Some(Body::Hold(hold)) => ids.extend([&hold.name, &hold.agent, &hold.run]),
            Some(Body::Export(export)) => ids.push(&export.token),
            Some(Body::Succession(succession)) => ids.push(&succession.origin),
            _ => {}
        }
        let ids: Vec<&str> = ids.into_iter().map(String::as_str).collect();
        self.is_in(ids.join(";").as_bytes())
    }
}
