//! A keeper that is replaced, cannot work, or holds what the cluster does not.

use deedbook::folder::Folder;
use deedbook_cluster::cluster_of;
use deedbook_store::{History, Writer, WriterOptions};
use tokio::net::{TcpListener, TcpStream};

use crate::{
    engines::{Site, engine},
    support::{assert_has, eventually},
};

fn seal(folder: &Folder) -> History {
    let turn = cluster_of(folder).unwrap().unwrap().turn().unwrap();
    Writer::open(folder.disk(), WriterOptions::default()).unwrap().seal().unwrap();
    turn.end().unwrap();
    folder.history().unwrap()
}

#[test]
fn a_keeper_that_was_replaced_changes_nothing() {
    let site = Site::with_keys(&["executor"]);
    let [old, new] = [site.folder(), site.folder()];
    let name = "segments/00000000000000000000.content";
    let outcome = cluster_of(&old).unwrap().unwrap().keep(|| {
        cluster_of(&new)?.unwrap().keep(|| Ok(()))?;
        Ok(old.disk().remove(name)?)
    });
    assert_has(outcome.unwrap_err(), "lost its turn");
    assert!(old.has_ledger().unwrap() && old.disk().open(name).is_ok());
}

#[test]
fn a_log_that_does_not_match_the_tree_is_not_uploaded() {
    let site = Site::with_keys(&["executor"]);
    let history = seal(&site.folder());
    site.sql(
        "update chunks set bytes = set_byte(bytes, 200, get_byte(bytes, 200) # 1)
        where start = 0 and file = (select id from files where name like '%00.log')",
    );
    let keeper = site.folder();
    let keeper = cluster_of(&keeper).unwrap().unwrap();
    let offload =
        || std::iter::repeat_with(|| keeper.offload_one(&history)).find(|it| *it != Ok(true));
    assert_has(keeper.keep(|| offload().unwrap()).unwrap_err(), "does not match the tree");
}

#[test]
fn a_keeper_packs_nothing_into_a_database_that_went_back() {
    let site = Site::with_keys(&["executor"]);
    let folder = site.folder();
    let cluster = cluster_of(&folder).unwrap().unwrap();
    let outcome = cluster.keep(|| {
        engine(&["save-postgres"]);
        site.record_on("", "lost").exits(0);
        // The saved database names this keeper, as it would after a failover.
        seal(&site.folder());
        let history = folder.history()?;
        folder.disk().open("segments/00000000000000000000.content")?.read_at(0, &mut [0])?;
        engine(&["revert-postgres"]);
        history.pack_one()
    });
    assert_has(outcome.unwrap_err(), "lost its turn");
    site.record_on("", "next").exits(3).says("went back in time");
    site.ok("succession history-lost --yes");
    site.record_on("", "next").exits(0);
    site.ok("verify");
}

#[test]
fn an_upload_that_arrives_after_it_was_given_up_is_deleted() {
    let site = Site::with_keys(&["executor"]);
    let [old, new] = [site.folder(), site.folder()];
    let history = seal(&old);
    let [old, new] = [&old, &new].map(|folder| cluster_of(folder).unwrap().unwrap());
    let sweep = || new.keep(|| Ok(new.sweep(0.0)?));
    old.keep(|| sweep().and_then(|()| old.offload_one(&history))).unwrap_err();
    let [name] = &site.objects()[..] else { panic!("one object is litter") };
    sweep().unwrap();
    assert!(site.objects().is_empty());

    site.write("late", "bytes");
    engine(&["s3", name, "-T", site.path("late").to_str().unwrap()]);
    site.sql("update litter set until = now()");
    sweep().unwrap();
    assert_eq!((site.objects().len(), site.sql("select count(*) from litter")), (0, "0".into()));
}

#[test]
fn a_keeper_that_cannot_work_leaves_it_to_another() {
    let site = Site::with_keys(&["executor"]);
    let relay = tokio::runtime::Runtime::new().unwrap();
    let listener = relay.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let settings: toml::Table = site.settings().parse().unwrap();
    let store = settings["s3_endpoint"].as_str().unwrap().replace("https://", "");
    let relayed = site.settings().replace(&store, &listener.local_addr().unwrap().to_string());
    relay.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&store).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    site.write("cut-off/cluster.toml", relayed);
    let _cut_off = site.start("serve --listen 127.0.0.1:0 --dir cut-off");
    eventually("a keeper", || site.sql("select keeper <> 0 from head") == "t");
    drop(relay);

    let sound = site.node(2);
    for action in ["x", "y", "z"] {
        site.record_on(&format!("--server {}", sound.url), action).exits(0);
    }
    site.settle();
    site.ok("verify");
}

#[test]
fn a_node_with_another_bucket_does_not_start() {
    let site = Site::with_keys(&[]);
    site.write("astray/cluster.toml", site.settings().replace("\"ledgers\"", "\"other\""));
    site.run("serve --listen 127.0.0.1:0 --dir astray").exits(2).says("has nothing of it");

    let stranger = Site::with_keys(&[]);
    site.write("mark", engine(&["s3", &format!("/{}/checkpoint", stranger.name)]));
    engine(&[
        "s3",
        &format!("/{}/checkpoint", site.name),
        "-T",
        site.path("mark").to_str().unwrap(),
    ]);
    site.run("serve --listen 127.0.0.1:0").exits(2).says("has another one");
}

#[test]
fn a_ledger_whose_creation_never_reached_the_object_store_starts() {
    let site = Site::with_keys(&[]);
    engine(&["s3", &format!("/{}/checkpoint", site.name), "-X", "DELETE"]);
    site.sql("update head set is_marked = false");
    site.ok("key new executor --role executor --out executor");
    assert_eq!(site.sql("select is_marked from head"), "t");
}
