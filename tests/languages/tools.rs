//! Stripe's Node SDK and curl, each through a lost reply.

use std::process::Command;

use onceward_examples::proxy::Fault;
use onceward_harness::{output, program};
use serde_json::{Value, json};

use crate::api::Api;
use crate::manual::recipe;

/// Runs a caller whose first reply is lost, and gives what it printed.
async fn through(fault: Fault, caller: impl FnOnce(&Api) -> Command) -> Value {
    let api = Api::start(|app| app).await;
    api.proxy.inject(fault);
    let mut command = caller(&api);
    let printed =
        tokio::task::spawn_blocking(move || output(command.env("no_proxy", "127.0.0.1"))).await.unwrap();
    assert_eq!((api.proxy.faults(), api.charges()), (1, 1));
    serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"))
}

#[tokio::test]
#[ignore = "needs Node.js and tests/node/install"]
async fn stripes_node_sdk_charges_once_and_takes_a_refusal_for_an_error() {
    let printed = through(Fault::DropReply, |api| {
        let mut node = Command::new(program("node"));
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/node/stripe.test.js")).arg(api.proxy.url(""));
        node
    });
    assert_eq!(printed.await, json!({ "id": "ch_1", "replayed": "true", "refusal": [422, "key-reused"] }));
}

#[tokio::test]
#[ignore = "needs curl"]
async fn curl_charges_once() {
    // A reply that is cut inside its headers may not be retried, so there the whole command runs again.
    for (fault, runs) in [(Fault::DropReply, 1), (Fault::CutReply, 2)] {
        let folder = tempfile::tempdir().unwrap();
        let printed = through(fault, |api| {
            let mut shell = Command::new("sh");
            let commands = vec![recipe("sh"); runs].join("\n");
            let script = format!("curl() {{ command \"$CURL\" \"$@\"; }}\n{commands}\ncat charge.json");
            shell.args(["-ec", &script]).current_dir(&folder).env("CURL", program("curl"));
            shell.env("API", api.proxy.url("")).env("TOKEN", "acct_1");
            shell
        });
        assert_eq!(printed.await, json!({ "id": "ch_1" }));
    }
}
