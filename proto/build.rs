use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=schema");
    let descriptors =
        protox::compile(["deedbook/v1/record.proto", "deedbook/v1/proof.proto"], ["schema"])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    tonic_prost_build::configure()
        .build_client(grpc)
        .build_server(grpc)
        .codec_path("crate::codec::Codec")
        .bytes(".")
        .btree_map(".")
        .enum_attribute(".", "#[non_exhaustive]")
        .boxed(".deedbook.v1.Header.governance")
        .boxed(".deedbook.v1.Header.masked_copy")
        .boxed(".deedbook.v1.ContextDetails.nested_call")
        .compile_fds(descriptors)?;
    Ok(())
}
