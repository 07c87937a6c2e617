//! What each governance record requires, and what it changes.

use std::{borrow::Cow, sync::Arc};

use deedbook_proto::{
    Hash, KeyId, LedgerId, Word, canonical_id,
    leaf::Standing,
    note::{KeyUse, NoteKey},
    v1::{
        self, Details, Enrolment, Header, Kind, Role, SuccessionCause, details, governance::Body,
    },
};
use rpds::{HashTrieMapSync, HashTrieSetSync};

use super::{
    Denial, Governance, Key, LogEpoch, Token,
    denial::{forbidden, invalid},
    key::require_id,
};
use crate::model::policy::Policy;

const LOG_KEY_NAME: &str = "ledger";

/// The log key, both as a signer of the ledger's own records and as a signer of checkpoints.
fn log_key(
    origin: &str,
    public_key: &bytes::Bytes,
    from_index: u64,
) -> Result<(Key, LogEpoch), Denial> {
    require_id("origin", origin)?;
    let key = Key::new(Enrolment {
        public_key: public_key.clone(),
        name: LOG_KEY_NAME.into(),
        role: Role::Ledger.into(),
        principal: LOG_KEY_NAME.into(),
        ..Enrolment::default()
    })?;
    match NoteKey::new(origin, KeyUse::Log, *key.public_key()) {
        Ok(note_key) => Ok((key, LogEpoch { from_index, key: note_key })),
        Err(error) => invalid(format!("the origin is not usable: {error}")),
    }
}

fn add_to(map: &mut HashTrieMapSync<String, HashTrieSetSync<String>>, key: &str, agent: &str) {
    let agents = map.get(key).cloned().unwrap_or_default();
    map.insert_mut(key.to_owned(), agents.insert(agent.to_owned()));
}

fn is_unexplained_override(header: &Header, details: Option<&Details>) -> bool {
    matches!(header.governance_body(), Some(Body::Level(change)) if change.r#override)
        && details.is_none_or(|details| details.note.trim().is_empty())
}

/// So that the header alone shows whether an erasure states a reason.
fn is_blank_reason(header: &Header, details: Option<&Details>) -> bool {
    header.kind() == Kind::Erasure && details.is_some_and(|details| details.note.trim().is_empty())
}

fn check_canonical(id: &str) -> Result<(), Denial> {
    match canonical_id(id) {
        Cow::Borrowed(_) => Ok(()),
        Cow::Owned(canonical) => invalid(format!(
            "the id {id:?} has spaces around it or is in another Unicode form; write {canonical:?}"
        )),
    }
}

/// Refuses a policy that does not parse, or has a rule or a guard for an id that no record can have.
fn check_policy(text: &str) -> Result<(), Denial> {
    if let Err(error) = Policy::parse(text) {
        return invalid(format!("the policy, {error}"));
    }
    let file: toml::Table = text.parse().unwrap_or_default();
    let entries = file.values().filter_map(toml::Value::as_array).flatten();
    let ids = entries.flat_map(|entry| ["agent", "class", "environment"].map(|it| entry.get(it)));
    ids.flatten().filter_map(toml::Value::as_str).try_for_each(check_canonical)
}

/// Refuses an id that would look like another, and be matched by no rule or freeze for that one.
///
/// The fold does not check this, as the first release stored such ids. Holds, erasures and masked
/// copies may still name them.
fn check_spelling(header: &Header) -> Result<(), Denial> {
    let check = |id: &String| check_canonical(id);
    match header.governance_body() {
        _ if header.copy_of().is_some() => Ok(()),
        Some(Body::Enrolment(key)) => key.agents.iter().chain([&key.run]).try_for_each(check),
        Some(Body::Token(token)) => token.agents.iter().try_for_each(check),
        Some(Body::Freeze(freeze)) if freeze.frozen => {
            [&freeze.agent, &freeze.class, &freeze.environment].into_iter().try_for_each(check)
        }
        _ => [&header.agent, &header.class, &header.environment].into_iter().try_for_each(check),
    }
}

/// What the fold cannot see: a policy must parse, or nothing could be judged by it.
pub fn check_content(header: &Header, details: Option<&Details>) -> Result<(), Denial> {
    check_spelling(header)?;
    match details.and_then(|details| details.body.as_ref()) {
        _ if is_unexplained_override(header, details) => invalid("an override needs a reason"),
        _ if is_blank_reason(header, details) => invalid("an erasure's reason is blank"),
        _ if header.kind() != Kind::Policy => Ok(()),
        Some(details::Body::Policy(policy)) => check_policy(&policy.toml),
        _ => invalid("a policy record needs the policy's text"),
    }
}

impl Governance {
    /// The state after record 0.
    pub fn genesis(header: &Header) -> Result<Self, Denial> {
        let Some(Body::Genesis(genesis)) =
            header.governance_body().filter(|_| header.is_understood())
        else {
            return invalid("record 0 is not a genesis");
        };
        let Some(ledger) = LedgerId::from_slice(&genesis.ledger) else {
            return invalid("the ledger id is not 32 bytes");
        };
        let admin = Key::new(genesis.admin.clone().unwrap_or_default())?;
        if admin.role() != Role::Admin || header.key[..] != admin.id().0 {
            return invalid("a genesis must be signed by the admin key that it enrols");
        }
        let (key, log) = log_key(&genesis.origin, &genesis.log_key, 0)?;
        let mut governance = Self {
            ledger,
            log,
            earlier_logs: Vec::new(),
            keys: Default::default(),
            names: Default::default(),
            agents_of: Default::default(),
            principals_of_all_agents: Default::default(),
            tokens: Default::default(),
            erasures: Default::default(),
            controls: Default::default(),
            losses: Default::default(),
        };
        governance.add_key(admin, 0, None)?;
        governance.add_key(key, 0, None)?;
        Ok(governance)
    }

    /// The state after one more governance record, which got `index` at ledger time `now`.
    pub fn after(&self, index: u64, header: &Header, now: i64) -> Result<Self, Denial> {
        let signer = self.existing(&header.key)?;
        signer.may_write(header)?;
        if signer.standing(now)? == Standing::Late {
            return Err(signer.expired());
        }
        let mut next = self.clone();
        match header.governance_body().filter(|_| header.is_understood()) {
            Some(Body::Genesis(_)) => return invalid("only record 0 is a genesis"),
            Some(Body::Enrolment(enrolment)) => next.enrol(index, signer, enrolment)?,
            Some(Body::Revocation(revocation)) => {
                next.revoke(index, signer, &revocation.key, None)?
            }
            Some(Body::Compromise(marked)) => {
                next.revoke(index, signer, &marked.key, Some(marked.from_index))?
            }
            Some(Body::Token(grant)) => next.issue_token(index, grant)?,
            Some(Body::TokenRevocation(revocation)) => next.revoke_token(&revocation.digest)?,
            Some(Body::Succession(succession)) => next.succeed(index, succession)?,
            Some(Body::Reconciliation(reconciliation)) => next.reconcile(reconciliation),
            Some(Body::Erasure(erasure)) => next.erasures.erase(index, now, header, erasure)?,
            Some(Body::ErasureCutoff(_)) => next.erasures.cut_off(index),
            Some(Body::Hold(hold)) => next.erasures.hold(index, now, hold)?,
            Some(Body::Retention(days)) => next.erasures.retain(index, now, *days)?,
            Some(Body::Policy(_)) => next.set_policy(index, now),
            Some(Body::Freeze(freeze)) => next.set_freeze(index, now, freeze)?,
            Some(Body::Level(change)) => next.set_level((index, now), signer, header, change)?,
            _ => {}
        }
        let can_govern = |key: &Key| {
            key.role() == Role::Admin && key.revoked_at.is_none() && key.enrolment().expires == 0
        };
        if signer.role() == Role::Admin
            && !next.key(signer.id()).is_some_and(can_govern)
            && !next.keys().any(can_govern)
        {
            return forbidden(
                "this would leave no admin key that never expires; enrol another first",
            );
        }
        Ok(next)
    }

    fn existing(&self, id: &[u8]) -> Result<&Key, Denial> {
        let Some(id) = KeyId::from_slice(id) else {
            return invalid("a key id is 16 bytes");
        };
        self.key(id).ok_or(Denial::UnknownKey(id))
    }

    fn add_key(&mut self, mut key: Key, index: u64, by: Option<KeyId>) -> Result<(), Denial> {
        if let Some(known) = self.key(key.id()) {
            return invalid(format!("this public key was already enrolled, as `{}`", known.name()));
        }
        if self.key_named(key.name()).is_some_and(|known| known.revoked_at.is_none()) {
            return invalid(format!("a key named `{}` is already enrolled", key.name()));
        }
        let enrolment = key.enrolment();
        if key.role() == Role::Admin && !(key.scope().is_all() && enrolment.run.is_empty()) {
            return invalid("an admin key cannot be limited to some agents or a run");
        }
        if key.role() == Role::Agent {
            match key.scope().agents() {
                None => self.principals_of_all_agents.insert_mut(enrolment.principal.clone()),
                Some(agents) => {
                    for agent in agents {
                        add_to(&mut self.agents_of, &enrolment.principal, agent);
                    }
                }
            }
        }
        key.enrolled_at = index;
        key.enrolled_by = by;
        self.names.insert_mut(key.name().to_owned(), key.id());
        self.keys.insert_mut(key.id(), Arc::new(key));
        Ok(())
    }

    fn enrol(&mut self, index: u64, signer: &Key, enrolment: &Enrolment) -> Result<(), Denial> {
        let mut key = Key::new(enrolment.clone())?;
        if key.role() == Role::Ledger {
            return forbidden("only a succession changes the log key");
        }
        if signer.role() == Role::Issuer {
            check_no_wider(signer, &key)?;
            key.issued_by = Some(signer.id());
        }
        if !enrolment.replaces.is_empty() {
            self.revoke(index, signer, &enrolment.replaces, None)?;
        }
        self.add_key(key, index, Some(signer.id()))
    }

    fn revoke(
        &mut self,
        index: u64,
        signer: &Key,
        id: &[u8],
        compromised_from: Option<u64>,
    ) -> Result<(), Denial> {
        let key = self.existing(id)?.clone();
        if signer.role() == Role::Issuer && key.enrolled_by != Some(signer.id()) {
            return forbidden("an issuer may revoke only the keys that it enrolled");
        }
        if key.role() == Role::Ledger && key.revoked_at.is_none() {
            return forbidden("only a succession changes the log key");
        }
        if compromised_from.is_some_and(|from| from > index) {
            return invalid(format!("a compromise cannot start after its own record, {index}"));
        }
        if let (Some(at), None) = (key.revoked_at, compromised_from) {
            return invalid(format!("`{}` was already revoked by record {at}", key.name()));
        }
        let mut affected = vec![key.id()];
        if compromised_from.is_some() && key.role() == Role::Issuer {
            affected.extend(
                self.keys().filter(|issued| issued.enrolled_by == Some(key.id())).map(Key::id),
            );
        }
        for id in affected {
            self.retire(id, index, compromised_from);
        }
        Ok(())
    }

    fn retire(&mut self, id: KeyId, index: u64, compromised_from: Option<u64>) {
        if let Some(key) = self.keys.get_mut(&id).map(Arc::make_mut) {
            key.revoked_at.get_or_insert(index);
            key.compromised_from = key.compromised_from.into_iter().chain(compromised_from).min();
            key.compromised_by = compromised_from.map(|_| index).or(key.compromised_by);
        }
    }

    fn issue_token(&mut self, index: u64, grant: &v1::Token) -> Result<(), Denial> {
        require_id("name", &grant.name)?;
        for agent in grant.agents.iter() {
            require_id("agent", agent)?;
        }
        let digest = Hash::try_from(&grant.digest[..])
            .ok()
            .filter(|digest| !self.tokens.contains_key(digest));
        let Some(digest) = digest.filter(|_| grant.expires >= 0) else {
            return invalid("a token needs a new 32-byte digest, and an expiry after 1970");
        };
        if self.tokens().any(|token| token.grant.name == grant.name && !token.revoked) {
            return invalid(format!("a token named `{}` exists; revoke it first", grant.name));
        }
        self.tokens
            .insert_mut(digest, Token { grant: grant.clone(), issued_at: index, revoked: false });
        Ok(())
    }

    fn revoke_token(&mut self, digest: &[u8]) -> Result<(), Denial> {
        match Hash::try_from(digest).ok().and_then(|digest| self.tokens.get_mut(&digest)) {
            Some(token) => token.revoked = true,
            None => return invalid("no token has this digest"),
        }
        Ok(())
    }

    fn succeed(&mut self, index: u64, succession: &v1::Succession) -> Result<(), Denial> {
        let is_new_origin = self.log_epochs().all(|epoch| epoch.key.name() != succession.origin);
        let origin_fits = match succession.cause() {
            SuccessionCause::HistoryLost => is_new_origin,
            SuccessionCause::Rotation | SuccessionCause::KeyLost => {
                succession.origin == self.log_key().name()
            }
            _ => return invalid("a succession needs a known cause"),
        };
        if !origin_fits {
            return invalid("a succession starts a new origin exactly when history was lost");
        }
        if !(1..=index).contains(&succession.checkpoint_size) {
            return invalid("a succession must name a checkpoint from before itself");
        }
        let (key, log) = log_key(&succession.origin, &succession.log_key, index)?;
        self.retire(KeyId::of(self.log_key().public_key().as_bytes()), index, None);
        self.add_key(key, index, None)?;
        self.earlier_logs.push(std::mem::replace(&mut self.log, log));
        self.note_loss(index, succession);
        Ok(())
    }
}

fn check_no_wider(issuer: &Key, key: &Key) -> Result<(), Denial> {
    let own = issuer.enrolment();
    let given = key.enrolment();
    let fault = if matches!(key.role(), Role::Issuer | Role::Admin)
        || !own.may_issue.contains(&given.role)
    {
        format!("with the role {}", key.role().word())
    } else if !issuer.scope().contains(key.scope()) || !issuer.covers_run(&given.run) {
        "with a wider scope than its own".to_owned()
    } else if given.expires == 0 {
        "that never expires".to_owned()
    } else if own.expires != 0
        && (given.expires > own.expires || given.grace_seconds > own.grace_seconds)
    {
        "that outlives it".to_owned()
    } else if own.local && !given.local {
        "that attests, being local itself".to_owned()
    } else {
        return Ok(());
    };
    forbidden(format!("the issuer `{}` may not enrol a key {fault}", issuer.name()))
}
