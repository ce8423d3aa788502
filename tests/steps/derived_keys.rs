//! A derived key that changed between releases would charge every unfinished operation again.

use onceward_server::{CallOutcome, MemoryStore, Message, Operation, Verdict};

use crate::foreign::deduplicated;
use crate::support::{Calls, Node, call, request, send};

async fn derive(namespace: &str, scope: &str, key: &str, payload: &str, step: &'static str) -> String {
    let node = Node::with(MemoryStore::new(), |builder| builder.namespace(namespace));
    let handler = async move |op: Operation| {
        op.foreign(step).deduplicated(async |call| CallOutcome::Done(call.key().to_owned())).await
    };
    let message = Message::new(scope, key).payload(payload.as_bytes());
    match node.idempotency.consumer().handle(message, handler).await {
        Verdict::Acknowledge { output: Some(key), .. } => key,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn each_part_counts_and_the_keys_are_pinned() {
    for ([namespace, scope, key, payload, step], derived) in [
        (["default", "alice", "k1", "5", "charged"], "5f9f88a2-e90a-8050-8a7d-a759cf67c58b"),
        (["other", "alice", "k1", "5", "charged"], "c711b3af-c9db-821f-9e10-622a0516184e"),
        (["default", "bob", "k1", "5", "charged"], "90328de8-c8f2-8b7d-a427-0071746886ba"),
        (["default", "alice", "k2", "5", "charged"], "f0522392-9e8b-8324-8c18-7634bc74db45"),
        (["default", "alice", "k1", "6", "charged"], "57f4fc05-cf9d-8f61-bf78-975f73dbf505"),
        (["default", "alice", "k1", "5", "refunded"], "1a103d90-0cb3-860e-be3c-360b88ec4d45"),
        (["default", "alic", "ek1", "5", "charged"], "f991cf5c-3b49-833e-b1cd-7009de217f0c"),
    ] {
        assert_eq!(derive(namespace, scope, key, payload, step).await, derived);
    }
}

#[tokio::test]
async fn a_request_keeps_its_key_when_its_claim_is_lost_and_its_json_is_respelled() {
    let calls = Calls::default();
    for body in [r#"{"amount":5,"to":"bob"}"#, r#"{ "to": "bob", "amount": 5 }"#] {
        let request = request("/", "k1").header("content-type", "application/json");
        call(&deduplicated(&Node::in_memory(), &calls), request, body).await;
    }
    assert_eq!(calls.keys(), ["66de92f2-aa6c-8d37-9d37-8ebc13eec81f"; 2]);
}

#[tokio::test]
async fn the_key_is_on_record_for_whoever_has_to_ask_the_provider() {
    let (node, calls) = (Node::in_memory(), Calls::giving([CallOutcome::Lost]));
    send(&deduplicated(&node, &calls), "k").await;
    assert_eq!(node.record("k").await.steps[0].derived_key, calls.keys().pop());
}
