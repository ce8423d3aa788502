//! What must not compile.
//!
//! Stable rustdoc does not check why a `compile_fail` test fails. So each one has a twin that compiles, made from
//! the same text, in which the one statement stands after the enclosing step instead of inside it.

macro_rules! handler {
    ($mode:literal, $($line:literal),*) => {
        concat!(
            "```", $mode, "\n",
            "use onceward_server::{CallOutcome, PgOperation};\n",
            "async fn handler(mut op: PgOperation) {\n", $($line, "\n",)* "}\n",
            "let _: axum::routing::MethodRouter = axum::routing::post(handler);\n",
            "```\n",
        )
    };
}

macro_rules! cannot_nest {
    ($($name:ident: $mode:literal, $open:literal, $inner:literal, $close:literal;)*) => {$(
        #[doc = handler!($mode, $open, $inner, $close)]
        #[doc = handler!("no_run", $open, $close, $inner)]
        mod $name {}
    )*};
}

cannot_nest! {
    a_call_in_a_transaction: "compile_fail,E0502",
        "_ = op.atomic(\"outer\", async |_| {",
        "_ = op.foreign(\"inner\").deduplicated(async |_| CallOutcome::Done(())).await;",
        "Ok::<_, sqlx::Error>(()) }).await;";
    a_transaction_in_a_transaction: "compile_fail,E0499",
        "_ = op.atomic(\"outer\", async |_| {",
        "_ = op.atomic(\"inner\", async |_| Ok::<_, sqlx::Error>(())).await;",
        "Ok::<_, sqlx::Error>(()) }).await;";
    a_transaction_in_a_call: "compile_fail,E0502",
        "_ = op.foreign(\"outer\").deduplicated(async |_| {",
        "_ = op.atomic(\"inner\", async |_| Ok::<_, sqlx::Error>(())).await;",
        "CallOutcome::Done(()) }).await;";
    a_call_joined_with_a_transaction: "compile_fail,E0502",
        "tokio::join!(async { _ = op.atomic(\"outer\", async |_| Ok::<_, sqlx::Error>(())).await }, async {",
        "_ = op.foreign(\"inner\").deduplicated(async |_| CallOutcome::Done(())).await;",
        "});";
}

/// Here the twin changes one line.
macro_rules! cannot {
    ($($name:ident: $mode:literal, $before:literal, $wrong:literal, $right:literal, $after:literal;)*) => {$(
        #[doc = handler!($mode, $before, $wrong, $after)]
        #[doc = handler!("no_run", $before, $right, $after)]
        mod $name {}
    )*};
}

cannot! {
    call_inside_finish: "compile_fail,E0382",
        "_ = op.finish(async |_| {",
        "_ = op.foreign(\"inner\").deduplicated(async |_| CallOutcome::Done(())).await;",
        "_ = CallOutcome::Done(());",
        "Ok::<_, sqlx::Error>(()) }).await;";
    pass_an_error_on_from_a_call: "compile_fail,E0277",
        "_ = op.foreign(\"outer\").deduplicated(async |_| {",
        "let id = \"7\".parse::<u8>()?;",
        "let Ok(id) = \"7\".parse::<u8>() else { return CallOutcome::Lost };",
        "CallOutcome::Done(id) }).await;";
}
