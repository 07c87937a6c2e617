//! An enrolled key, and what its role and scope let it write.

use deedbook_proto::{
    KeyId, VerifyingKey, Word, check_id,
    leaf::Standing,
    v1::{Enrolment, Header, Kind, Role},
};

use super::Denial;
use crate::{model::scope::Scope, time};

/// An enrolled key, with what has since become of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    id: KeyId,
    public: VerifyingKey,
    enrolment: Enrolment,
    scope: Scope,
    pub(super) enrolled_at: u64,
    pub(super) enrolled_by: Option<KeyId>,
    /// As `enrolled_by`, if that is an issuer.
    pub(super) issued_by: Option<KeyId>,
    pub(super) revoked_at: Option<u64>,
    pub(super) compromised_by: Option<u64>,
    pub(super) compromised_from: Option<u64>,
}

impl Key {
    /// A key as it stands when newly enrolled.
    pub fn new(enrolment: Enrolment) -> Result<Self, Denial> {
        let invalid = |message: &str| Denial::Invalid(message.to_owned());
        let public =
            VerifyingKey::try_from(&enrolment.public_key[..]).ok().filter(|key| !key.is_weak());
        let public = public.ok_or_else(|| invalid("the public key is not a sound Ed25519 key"))?;
        let agents = enrolment.agents.iter().map(|agent| ("agent", agent));
        for (field, id) in [("name", &enrolment.name), ("principal", &enrolment.principal)]
            .into_iter()
            .chain(agents)
        {
            require_id(field, id)?;
        }
        check_id("run", &enrolment.run).map_err(|error| invalid(&error.to_string()))?;
        if enrolment.expires < 0 {
            return Err(invalid("the expiry lies before 1970"));
        }
        let id = KeyId::of(public.as_bytes());
        Ok(Self {
            id,
            public,
            scope: Scope::from_list(&enrolment.agents),
            enrolment,
            enrolled_at: 0,
            enrolled_by: None,
            issued_by: None,
            revoked_at: None,
            compromised_by: None,
            compromised_from: None,
        })
    }

    /// Its id, which records name.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// What its signatures are checked with.
    pub fn public_key(&self) -> &VerifyingKey {
        &self.public
    }

    /// What it was enrolled with.
    pub fn enrolment(&self) -> &Enrolment {
        &self.enrolment
    }

    /// The name under which it was enrolled.
    pub fn name(&self) -> &str {
        &self.enrolment.name
    }

    /// What it may write.
    pub fn role(&self) -> Role {
        self.enrolment.role()
    }

    pub(crate) fn is_compromised_at(&self, index: u64) -> bool {
        self.compromised_from.is_some_and(|from| index >= from)
    }

    pub(crate) fn enrolled_at(&self) -> u64 {
        self.enrolled_at
    }

    pub(crate) fn enrolled_by(&self) -> Option<KeyId> {
        self.enrolled_by
    }

    /// The index of the record that revoked it.
    pub fn revoked_at(&self) -> Option<u64> {
        self.revoked_at
    }

    pub(crate) fn compromised_from(&self) -> Option<u64> {
        self.compromised_from
    }

    /// The record that last marked it compromised.
    pub(crate) fn compromised_by(&self) -> Option<u64> {
        self.compromised_by
    }

    /// How a batch that arrives at ledger time `now` stands.
    pub fn standing(&self, now: i64) -> Result<Standing, Denial> {
        let expires = self.enrolment.expires;
        let grace = i64::from(self.enrolment.grace_seconds) * 1_000_000;
        if let Some(at) = self.revoked_at {
            Err(Denial::Revoked { name: self.name().to_owned(), at })
        } else if expires == 0 || now < expires {
            Ok(Standing::Current)
        } else if now < expires.saturating_add(grace) {
            Ok(Standing::Late)
        } else {
            Err(self.expired())
        }
    }

    pub(super) fn expired(&self) -> Denial {
        Denial::Expired {
            name: self.name().to_owned(),
            at: time::timestamp(self.enrolment.expires),
        }
    }

    /// Checks role and scope. They never change, so this needs no ledger state.
    pub fn may_write(&self, header: &Header) -> Result<(), Denial> {
        let name = || self.name().to_owned();
        if !role_writes(self.role(), header) {
            return Err(Denial::WrongRole {
                name: name(),
                role: self.role().word(),
                kind: header.kind().word(),
            });
        }
        // An issuer's scope bounds the keys that it enrols instead.
        if header.kind() == Kind::Key {
            return Ok(());
        }
        let outside = |field, value: &str| {
            Err(Denial::OutOfScope { name: name(), field, value: value.to_owned() })
        };
        if !self.covers_agent(&header.agent) {
            outside("agent", &header.agent)
        } else if !self.covers_run(&header.run) {
            outside("run", &header.run)
        } else {
            Ok(())
        }
    }

    /// The agents that it may write about.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Whether it may write about this agent.
    pub fn covers_agent(&self, agent: &str) -> bool {
        self.scope.covers(agent)
    }

    /// Whether it may write about this run.
    pub fn covers_run(&self, run: &str) -> bool {
        self.enrolment.run.is_empty() || self.enrolment.run == run
    }
}

pub(super) fn require_id(field: &'static str, id: &str) -> Result<(), Denial> {
    if id.is_empty() {
        return Err(Denial::Invalid(format!("`{field}` is empty")));
    }
    check_id(field, id).map_err(|error| Denial::Invalid(error.to_string()))
}

fn role_writes(role: Role, header: &Header) -> bool {
    use Kind::*;
    let kind = header.kind();
    if header.copy_of().is_some() {
        return role == Role::Ledger;
    }
    // An unknown kind grants nothing, so any producer may store one. The first release took the
    // number of a masked copy for one.
    let is_unknown = matches!(kind, Unspecified | MaskedCopy) && !header.is_governance();
    let is_own_work = matches!(kind, Run | Context | Proposal | Validation | Command | Result);
    match role {
        Role::Agent => is_own_work || is_unknown,
        Role::Executor | Role::Sandbox => {
            is_own_work || is_unknown || matches!(kind, Egress | Rollback)
        }
        Role::Approver => is_unknown || matches!(kind, Approval | Incident | Level),
        Role::Monitor => is_unknown || matches!(kind, Validation | Health | Incident),
        Role::Importer => !header.is_governance(),
        Role::Issuer => kind == Key,
        Role::Admin => header.is_governance(),
        Role::Ledger => matches!(kind, Recovery | Level | Export | Validation),
        _ => false,
    }
}
