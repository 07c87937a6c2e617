//! Keys, issuers and TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use ssh_key::{
    LineEnding, PrivateKey,
    private::{Ed25519Keypair, Ed25519PrivateKey},
    public::Ed25519PublicKey,
};

use crate::support::{home::Home, world::line};

fn command(id: &str) -> [Value; 1] {
    [line(id, json!({"kind": "command", "argv": ["ls"]}))]
}

#[test]
fn history_stays_valid_through_rotation_revocation_and_compromise() {
    let home = Home::with_keys(&["executor"]);
    home.record("executor", command("first")).exits(0);
    home.ok("key rotate executor --out rotated");
    home.record("executor", command("x")).exits(2).says("revoked");
    home.record("rotated", command("second")).exits(0);
    let index = home.record("rotated", command("third")).rows()[0]["index"].clone();
    home.ok(&format!("key compromise executor --from {index}"));
    home.record("rotated", command("x")).exits(2).says("revoked");
    let marks = ["first", "second", "third"]
        .map(|id| home.rows(&format!("why {id}"))[0]["commands"][0]["compromised"].clone());
    assert_eq!(marks, [false, false, true]);
    home.ok("why third").says("KEY COMPROMISED");
    assert!(home.rows("key list").iter().map(|row| &row["state"]).eq([
        "active",
        "active",
        "revoked",
        "compromised"
    ]));
    home.run("key revoke admin").exits(2).says("no admin key");
    home.run("key revoke nobody").exits(2).says("key list");
    home.ok("verify");
}

#[test]
fn a_refused_key_leaves_no_file_and_no_file_is_replaced() {
    let home = Home::with_keys(&["agent"]);
    home.run("key new agent --role agent --out twin").exits(2).says("already enrolled");
    let (secret, size) = (std::fs::read(home.path("agent")).unwrap(), home.size());
    home.run("key new other --role agent --out agent").exits(2).says("exists");
    assert!(
        !home.path("twin").exists()
            && home.size() == size
            && std::fs::read(home.path("agent")).unwrap() == secret
    );
}

#[test]
fn an_expired_key_is_late_within_its_grace_and_refused_after() {
    let home = Home::with_keys(&[]);
    home.ok("key new late --role executor --expires 2020-01-01 --grace 36500d --out late");
    home.ok("key new gone --role executor --expires 2020-01-01 --out gone");
    assert_eq!(home.record("late", command("x")).exits(0).rows()[0]["late"], true);
    home.record("gone", command("x")).exits(2).says("expired");
    home.ok("verify");
}

#[test]
fn an_issuer_enrols_only_narrower_keys_and_takes_them_down_with_it() {
    let home = Home::with_keys(&[]);
    home.ok("key new issuer --role issuer --may-issue executor --agent a --out issuer");
    let server = home.serve("");
    let issue = |flags| {
        home.run(&format!(
            "key new for-run {flags} --out for-run --key issuer --server {}",
            server.url
        ))
    };
    issue("--role approver --agent a --expires 1h").exits(2).says("role approver");
    issue("--role executor --expires 1h").exits(2).says("wider scope");
    issue("--role executor --agent a").exits(2).says("never expires");
    issue("--role executor --agent a --run r --expires 1h").exits(0);
    home.record("for-run", command("x")).exits(0);
    home.record("for-run", [line("x", json!({"kind": "command", "run": "other", "argv": ["ls"]}))])
        .exits(2)
        .says("scope");
    home.run("token new t --key issuer").exits(2).says("wrong role");
    home.ok("key compromise issuer --from 0");
    home.record("for-run", command("y")).exits(2).says("revoked");
    assert_eq!(home.rows("why x")[0]["commands"][0]["compromised"], true);
}

#[test]
fn an_approver_signs_with_an_openssh_key() {
    let home = Home::with_keys(&[]);
    let public = deedbook::proto::SigningKey::from_bytes(&[3; 32]).verifying_key().to_bytes();
    let key = PrivateKey::from(Ed25519Keypair {
        public: Ed25519PublicKey(public),
        private: Ed25519PrivateKey::from_bytes(&[3; 32]),
    });
    home.write("id", key.to_openssh(LineEnding::CRLF).unwrap().as_bytes());
    home.write("id.pub", key.public_key().to_openssh().unwrap() + " someone@example\n");
    let approval = || [line("x", json!({"kind": "approval", "decision": "granted"}))];
    home.record("id", approval()).exits(2).says("unknown key");
    home.run("key new on-call --role approver --ssh id").exits(2).says("not an OpenSSH public key");
    home.ok("key new on-call --role approver --ssh id.pub");
    home.record("id", approval()).exits(0);
    home.ok("why x").says("on-call (attested)  granted");
}

#[test]
fn only_a_principal_other_than_the_agents_attests() {
    let home = Home::with_keys(&["agent", "executor"]);
    home.ok("key new own --role executor --principal agent --out own");
    ["agent", "own", "executor"]
        .into_iter()
        .for_each(|key| drop(home.record(key, command(key)).exits(0)));
    assert!(
        home.rows("actions").iter().map(|row| &row["grade"]).eq(["claimed", "claimed", "attested"])
    );
}

#[test]
fn mutual_tls_guards_both_protocols() {
    let home = Home::with_keys(&["executor"]);
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    home.write("ca.pem", authority.pem());
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        home.write(&format!("{name}.pem"), certificate.pem());
        home.write(&format!("{name}.key"), key.serialize_pem());
    }
    let server = home.serve("[tls]\ncert = 'server.pem'\nkey = 'server.key'\nclient_ca = 'ca.pem'");
    let remote = format!("--server {} --token {}", server.url, home.token("t"));
    let whole = format!("{remote} --ca ca.pem --client-cert client.pem --client-key client.key");
    home.record(&format!("executor {whole}"), command("x")).exits(0);
    assert_eq!(home.rows(&format!("actions {whole}")).len(), 1);
    home.run(&format!("actions {remote} --ca ca.pem")).exits(3).says("--client-cert");
    home.run(&format!("actions {}", whole.replace("https", "http"))).exits(3).says("https://");
    home.record(&format!("executor {remote} --ca ca.pem"), command("y"))
        .exits(3)
        .says("--client-cert");
    home.run(&format!("actions {}", whole.replace("ca.pem", "client.pem")))
        .exits(3)
        .says("certificate with --ca");
}

#[test]
fn listening_beyond_loopback_without_tls_is_refused_before_any_bind() {
    Home::empty().run("serve --listen 192.0.2.1:7457").exits(2).says("--insecure");
}
