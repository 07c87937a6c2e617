//! Every text of a record. Each message is taken apart whole, so a new field cannot be forgotten.

use std::{borrow::Cow, collections::BTreeMap};

use deedbook_proto::{
    ID_BYTES_MAX, canonical_id, hash,
    stream::Draft,
    v1::{self, Details, Header, Step, details::Body},
};

use super::redactor::Redactor;

impl Redactor {
    /// Redacts all but a governance record's header and policy, which must mean what they say.
    pub fn draft(&self, draft: &mut Draft) {
        if !draft.header.is_governance() {
            self.header(&mut draft.header);
        }
        self.details(&mut draft.details);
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

    fn each<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            self.named("", text);
        }
    }

    fn keys(&self, map: &mut BTreeMap<String, String>) {
        for (mut key, value) in std::mem::take(map) {
            self.key(&mut key);
            map.insert(key, value);
        }
    }

    fn details(&self, details: &mut Details) {
        let Details { body, note, resources, cwd, attachments, person, cuts, labels } = details;
        self.each([note, cwd, person]);
        self.each(resources.iter_mut().map(|v1::Resource { uri, verb: _ }| uri));
        self.each(cuts.iter_mut().map(|cut| &mut cut.field));
        for v1::Attachment { name, media_type } in attachments {
            self.each([name, media_type]);
        }
        for (name, value) in labels.iter_mut() {
            self.named(name, value);
        }
        self.keys(labels);
        if let Some(body) = body {
            self.body(body);
        }
    }

    // A body that the format gains must get an arm of its own.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn body(&self, body: &mut Body) {
        match body {
            Body::Run(v1::RunDetails {
                goal,
                owner,
                on_behalf_of,
                model,
                model_version,
                loop_location,
            }) => self.each([goal, owner, on_behalf_of, model, model_version, loop_location]),
            Body::Context(v1::ContextDetails { source, digest, text, nested_call }) => {
                self.each([source, digest, text]);
                if let Some(v1::NestedCall { run, action, step, outcome: _ }) =
                    nested_call.as_deref_mut()
                {
                    self.id(run);
                    self.id(action);
                    if let Some(step) = step {
                        self.step(step);
                    }
                }
            }
            Body::Proposal(v1::ProposalDetails {
                steps,
                rationale,
                alternatives,
                confidence: _,
            }) => {
                self.each(alternatives.iter_mut().chain([rationale]));
                for step in steps {
                    self.step(step);
                }
            }
            Body::Command(v1::CommandDetails {
                step,
                sandbox,
                boot_id,
                credential,
                credential_scope,
                snapshot,
            }) => {
                self.each([sandbox, boot_id, credential, credential_scope, snapshot]);
                if let Some(step) = step {
                    self.step(step);
                }
            }
            Body::Result(v1::ResultDetails { exit_code: _, output }) => self.each([output]),
            Body::Egress(v1::EgressDetails { host, method, url, secret }) => {
                self.each([host, method, url, secret])
            }
            Body::Rollback(v1::RollbackDetails { snapshot }) => self.each([snapshot]),
            Body::Policy(_) => {}
            _ => {}
        }
    }

    pub(crate) fn step(&self, step: &mut Step) {
        let Step { argv, script, tool, arguments, cwd, digests } = step;
        self.each([script, tool, cwd]);
        self.argv(argv);
        if let Cow::Owned(redacted) = self.json(arguments) {
            *arguments = redacted;
        }
        self.each(digests.values_mut());
        self.keys(digests);
    }
}
