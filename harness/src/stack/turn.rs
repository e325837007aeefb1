//! The lab's STUN and TURN server.

use anyhow::Result;

use crate::lab::{Lab, Process};
use crate::tools::Tool;

pub(crate) const TURN_PORT: u16 = 3478;

/// With no certificate and no password for it, coturn starts neither DTLS nor its command line.
const FLAGS: [&str; 8] = [
    "-n",
    "--no-tls",
    "--realm=lab",
    "--relay-threads=1",
    "--log-file=stdout",
    "--pidfile=pid",
    "--userdb=users",
    "--listening-ip=127.0.0.1",
];

/// Starts coturn on the lab's own address, with these further `flags`, and waits until it listens.
pub(crate) async fn start_turn(lab: &Lab, flags: &[String]) -> Result<Process> {
    let mut command = lab.tool(Tool::Coturn)?.command();
    command.args(FLAGS).args(flags).current_dir(lab.folder("coturn")?);
    command.args(["--listening-ip", "--relay-ip"].map(|flag| format!("{flag}={}", lab.network().address())));
    let server = lab.process("coturn", command).tool(Tool::Coturn).quiet().start()?;
    lab.wait_for_port(&server, TURN_PORT).await.map(|()| server)
}

#[cfg(test)]
mod tests {
    #[test]
    fn coturn_gets_no_flag_that_its_makers_have_removed() {
        assert!(["--no-dtls", "--no-cli"].iter().all(|removed| !super::FLAGS.contains(removed)));
    }
}
