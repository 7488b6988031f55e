use std::io::Write;
use std::net::TcpStream;

use crate::support::{Folder, Node, binary};

const JOB: &str = "run --plugin sequence --set sequence.events=1000 --set sequence.keys=1 --agg count --format json";

#[test]
fn another_secret_is_refused() {
    let (node, folder) = (Node::start(""), Folder::new());
    folder.write("secret", "this is not the secret that the node has");
    folder.host(&format!("{JOB} --nodes {} --secret-file secret", node.address)).exits(1).says(&["secret"]);
    assert!(node.children().is_empty());
}

#[test]
fn another_build_is_refused_with_both_named() {
    let (folder, mut program) = (Folder::new(), std::fs::read(binary()).unwrap());
    let mark = concat!(env!("CARGO_PKG_VERSION"), " (build ").as_bytes();
    let places = Vec::from_iter((0..program.len()).filter(|&place| program[place..].starts_with(mark)));
    places.iter().for_each(|place| program[place + mark.len()..][..8].copy_from_slice(b"of-later"));
    // Copied by another process, since a file that any thread here has open for writing cannot be run.
    let mut install = folder.write("patched", program).program("install");
    assert!(install.args(["patched", "later"]).status().unwrap().success());
    let later = folder.path("later");
    let nodes = [Node::start_with(folder, &[later.as_ref()], "")];
    let refused = Folder::new().host(&format!("{JOB} {}", Node::flags(&nodes)));
    refused.exits(1).says(&[&nodes[0].address, "(build of-later), and this is", "install the same"]);
}

#[test]
fn silent_and_garbage_connections_leave_a_node_serving() {
    let nodes = [Node::start("")];
    let connect = || TcpStream::connect(&nodes[0].address).unwrap();
    let _silent: Vec<TcpStream> = (0..20).map(|_| connect()).collect();
    for seed in 0..20 {
        let mut garbage = vec![0; 1 << seed];
        fastrand::Rng::with_seed(seed).fill(&mut garbage);
        let _ = connect().write_all(&garbage);
    }
    assert_eq!(Folder::new().host(&format!("{JOB} {}", Node::flags(&nodes))).rows()[0]["count"], 1000);
}

#[test]
fn a_job_gets_only_the_paths_grants_and_limits_that_the_node_allows() {
    let (nodes, folder) = ([Node::start("--plugin-memory 300MiB --allow-env LANG")], Folder::new());
    std::os::unix::fs::symlink(folder.path(""), nodes[0].folder.path("link")).unwrap();
    let run = |flags: &str| folder.host(&format!("{JOB} {} {flags}", Node::flags(&nodes)));
    run(&format!("--output {}", folder.path("out/").display())).exits(1).says(&["--root"]);
    run("--output link/out/").exits(1).says(&["--root"]);
    run("--allow-read sequence=.").exits(1).says(&["--allow-read"]);
    run("--allow-env sequence=HOME").exits(1).says(&["--allow-env HOME"]);
    run("--plugin-memory 1GiB").exits(1).says(&["--plugin-memory"]);
    run("--allow-env sequence=LANG --plugin-memory 300MiB").ok();
}
