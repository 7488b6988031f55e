//! A waiting cluster member.

use std::ffi::OsStr;
use std::fs;

use rustix::process::Pid;

use super::{Folder, Running, binary};

const SECRET: &str = "the secret that the tests' members share";

pub struct Node {
    pub process: Running,
    pub address: String,
    pub folder: Folder,
}

impl Node {
    pub fn start(flags: &str) -> Self {
        Self::start_with(Folder::new(), &[binary().as_ref()], flags)
    }

    /// `host` is the command that stands for the binary.
    pub fn start_with(folder: Folder, host: &[&OsStr], flags: &str) -> Self {
        let mut command = folder.write("secret", SECRET).program(host[0]);
        let arguments = format!("node --listen 127.0.0.1:0 --secret-file secret {flags}");
        command.args(&host[1..]).args(arguments.split_whitespace());
        let mut process = Running::start(command);
        let address = process.word_after("listening on ");
        Self { process, address, folder }
    }

    /// The flags with which a job runs on these nodes too.
    pub fn flags(nodes: &[Self]) -> String {
        let addresses = Vec::from_iter(nodes.iter().map(|node| &*node.address)).join(",");
        let flags = |node: &Self| format!("--nodes {addresses} --secret-file {}", node.folder.path("secret").display());
        nodes.first().map(flags).unwrap_or_default()
    }

    /// The processes of its jobs.
    pub fn children(&self) -> Vec<Pid> {
        let is_child = |pid: &i32| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            status.contains(&format!("\nPPid:\t{}\n", self.process.id()))
        };
        let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(is_child).filter_map(Pid::from_raw).collect()
    }
}
