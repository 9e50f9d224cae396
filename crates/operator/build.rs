//! Compiles the autoscaler's protocol, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["externalgrpc.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .compile_fds(files)?)
}
