use onceward_harness::{example, output};

#[test]
fn the_example_finds_each_drift_that_it_plants() {
    let printed = output(&mut example("reconcile"));
    let findings: Vec<_> = printed.lines().filter_map(|line| Some(line.split_once(';')?.0)).collect();
    let planted = [
        r#"amount-differs "order-altered""#,
        r#"recorded-no-charge "order-dropped""#,
        r#"charged-no-record "order-manual""#,
        r#"charged-twice "order-rekeyed""#,
    ];
    assert_eq!(findings, planted, "{printed}");
    assert!(printed.contains("1 resolved") && printed.ends_with("gets 200 OK"), "{printed}");
}
