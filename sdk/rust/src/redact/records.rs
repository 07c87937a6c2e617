//! Redacts every text of a record.

use std::{borrow::Cow, collections::BTreeMap};

use deedbook_proto::{
    ID_BYTES_MAX, Text, canonical_id, hash,
    stream::Draft,
    v1::{Header, Step},
};

use super::redactor::Redactor;

impl Redactor {
    /// Redacts all but a governance record's header and policy, which must mean what they say.
    pub fn draft(&self, draft: &mut Draft) {
        if !draft.header.is_governance() {
            self.header(&mut draft.header);
        }
        self.content(draft);
    }

    /// Redacts a record's details and attachments, and leaves its header.
    pub fn content(&self, draft: &mut Draft) {
        draft.details.visit_texts(&mut |text| self.field(text));
        // A zero byte marks a binary file, which a marker would break.
        for bytes in draft.attachments.iter_mut().filter(|bytes| !bytes.contains(&0)) {
            let mut redacted = Vec::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                redacted.extend_from_slice(self.text(chunk.valid()).as_bytes());
                redacted.extend_from_slice(chunk.invalid());
            }
            *bytes = redacted;
        }
    }

    /// Gives an id its one spelling, and redacts it. A few digits of a salted digest keep two ids
    /// apart that differ only in their secrets.
    pub fn id(&self, id: &mut String) {
        if let Cow::Owned(canonical) = canonical_id(id) {
            *id = canonical;
        }
        self.key(id);
    }

    /// Redacts an id or a map's key, and leaves its spelling as it is.
    pub(crate) fn key(&self, id: &mut String) {
        if let Cow::Owned(redacted) = self.text(id) {
            let tag = hex::encode(&hash::whole_text(&[self.salt(), id].concat())[..4]);
            let kept = redacted.floor_char_boundary(ID_BYTES_MAX - 1 - tag.len());
            *id = format!("{} {tag}", &redacted[..kept]);
        }
    }

    /// Redacts each id in a header.
    pub fn header(&self, header: &mut Header) {
        let Header {
            agent,
            run,
            action,
            class,
            environment,
            model_epoch,
            check,
            incident,
            parent_run,
            ..
        } = header;
        let ids =
            [agent, run, action, class, environment, model_epoch, check, incident, parent_run];
        for id in ids.into_iter().filter(|id| !id.is_empty()) {
            self.id(id);
        }
    }

    pub(crate) fn step(&self, step: &mut Step) {
        step.visit_texts(&mut |text| self.field(text));
    }

    fn field(&self, field: Text) {
        match field {
            Text::Plain(text) => _ = self.named("", text),
            Text::Id(id) => self.id(id),
            Text::Json(json) => {
                if let Cow::Owned(redacted) = self.json(json) {
                    *json = redacted;
                }
            }
            Text::Policy(_) => {}
            Text::Argv(argv) => self.argv(argv),
            Text::Labels(labels) => {
                for (name, value) in labels.iter_mut() {
                    self.named(name, value);
                }
                self.keys(labels);
            }
            Text::Digests(digests) => {
                for digest in digests.values_mut() {
                    self.named("", digest);
                }
                self.keys(digests);
            }
        }
    }

    fn keys(&self, map: &mut BTreeMap<String, String>) {
        for (mut key, value) in std::mem::take(map) {
            self.key(&mut key);
            map.insert(key, value);
        }
    }
}
