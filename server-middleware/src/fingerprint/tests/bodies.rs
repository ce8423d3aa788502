//! What counts of each kind of body.

use super::{FORM, JSON, assert_distinct, assert_groups, post};

fn parses_as_json(body: &[u8]) -> bool {
    post(JSON, body) == post(JSON, [body, b" "].concat())
}

#[test]
fn json_ignores_member_order_white_space_and_escapes() {
    let groups: &[&[&str]] = &[
        &[
            r#"{"a":1,"b":{"c":"é/","d":[1,2]}}"#,
            "{ \"b\":\t{\"d\": [1, 2], \"c\": \"\\u00E9\\/\"},\r\n\"\\u0061\" : 1 }\n",
        ],
        &[r#"{"a":1,"b":{"c":"é/","d":[2,1]}}"#],
        &[r#"{"a":1,"b":{"c":"e\u0301/","d":[1,2]}}"#],
        &[r#""😀""#, r#""\ud83d\uDE00""#],
        &[r#""\b\f\n\r\t\"\\""#, r#""\u0008\u000c\u000a\u000d\u0009\u0022\u005c""#],
        &[r#"["a","b"]"#],
        &[r#"["a\",\"b"]"#],
        &[r#"["a\u00ff,\"b"]"#],
        &[r#"{"a":{"b":1},"c":2}"#],
        &[r#"{"a":{"b":1,"c":2}}"#],
    ];
    assert_groups(groups, |body| post(JSON, body));
}

#[test]
fn json_numbers_count_by_their_text() {
    let numbers =
        ["1", "1.0", "1e0", "1E0", "\"1\"", "0", "-0", "9007199254740992", "9007199254740993", "1e999"];
    assert_distinct(&numbers, |body| post(JSON, body));
    assert!(numbers.iter().all(|number| parses_as_json(number.as_bytes())));
}

#[test]
fn doubtful_json_counts_as_bytes() {
    let bodies: &[&[u8]] = &[
        br#"{"a":1,"a":2}"#,
        br#"[{"a":1,"b":0,"\u0061":1}]"#,
        br#""\ud800""#,
        br#""\udc00""#,
        br#""\ud800\u0041""#,
        br#""\ud800\ud800""#,
        br#""\udc00\ud800""#,
        br#""\u+041""#,
        br#""\x41""#,
        b"\"\xff\"",
        b"\"\xed\xa0\x80\"",
        b"\"\n\"",
        b"\xef\xbb\xbf{}",
        b"{}\0",
        b"\x0c{}",
        b"{}{}",
        b"[1,]",
        b"[1 2]",
        b"01",
        b"1.",
        b"NaN",
        b"",
    ];
    for body in bodies {
        assert!(!parses_as_json(body), "{}", body.escape_ascii());
    }
}

#[test]
fn json_is_parsed_to_a_depth_of_128() {
    for (open, innermost, close) in
        [("[", "[]", "]"), ("[", "{}", "]"), (r#"{"b":0,"a":"#, r#"{"a":1}"#, "}")]
    {
        let nested = |depth: usize| [&open.repeat(depth - 1), innermost, &close.repeat(depth - 1)].concat();
        assert!(parses_as_json(nested(128).as_bytes()));
        assert!(!parses_as_json(nested(129).as_bytes()));
        assert!(!parses_as_json(nested(100_000).as_bytes()));
    }
}

#[test]
fn a_canonical_form_sent_as_a_body_is_another_request() {
    assert_ne!(post(JSON, r#"{"a":1}"#), post(JSON, b"{a\xff1}"));
    assert_ne!(post(FORM, "a=%25"), post(FORM, "a=%%&"));
}

#[test]
fn names_that_share_a_rank_are_still_told_apart() {
    // The rank fills a name up with zeros, so these two share it.
    let groups: &[&[&str]] =
        &[&[r#"{"a":1,"a\u0000":2}"#, r#"{"a\u0000":2,"a":1}"#], &[r#"{"a":2,"a\u0000":1}"#]];
    assert_groups(groups, |body| post(JSON, body));
    assert!(!parses_as_json(br#"{"a":1,"a\u0000":2,"a":3}"#));
    assert_groups(&[&["a=1&a%00=2&a=3", "a%00=2&a=1&a=3"], &["a=3&a%00=2&a=1"]], |body| post(FORM, body));
}

#[test]
fn forms_ignore_escapes_and_the_order_of_different_names() {
    let groups: &[&[&str]] = &[
        &["a=x+y&b%5B0%5D=2", "b[0]=2&a=x%20y", "&b[0]=2&&a=x y&"],
        &["a=x%2By&b[0]=2"],
        &["m[a]=1&m[b]=2&i[0][p]=3&i[1][p]=4&e[]=5", "e[]=5&i[1][p]=4&m[b]=2&i[0][p]=3&m[a]=1"],
        &["a=1&b=0&a=2", "b=0&a=1&a=2"],
        &["a=2&b=0&a=1"],
        &["a"],
        &["a="],
        &["a%3D"],
        &["=a"],
        &["a=b=c", "a=b%3Dc"],
        &["a%3Db=c"],
        &["a=1&b=2"],
        &["a=1%26b=2"],
        &["a=1%25&b=2"],
        &["a=%ff", "a=%FF"],
        &["a=%fe"],
        &["a=%EF%BF%BD"],
        &["a=%zz"],
        &["a=%25zz"],
    ];
    assert_groups(groups, |body| post(FORM, body));
}

#[test]
fn form_lists_keep_their_order() {
    let groups: &[&[&str]] = &[
        &["a[][x]=1&a[][y]=2&a[][x]=3&b=0", "a%5B%5D[x]=1&b=0&a[][y]=2&a[][x]=3"],
        &["a[][x]=1&a[][x]=3&a[][y]=2&b=0"],
        &["a[]=1&a[0]=2"],
        &["a[0]=2&a[]=1"],
        &["a=1&a[]=2"],
        &["a[]=2&a=1"],
    ];
    assert_groups(groups, |body| post(FORM, body));
}

/// Sends `template` with `boundary` in place of each `@`.
fn multipart(template: &str, boundary: &str) -> [u8; 32] {
    post(&format!("multipart/form-data; boundary=\"{boundary}\""), template.replace('@', boundary))
}

#[test]
fn multipart_ignores_the_boundary_and_nothing_else() {
    let templates = [
        "--@--",
        "--@\r\nA: 1\r\n\r\n\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@--",
        "--@\r\nA: 2\r\n\r\nx\r\n--@--",
        "--@\r\n\r\nx\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx --one\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@--\r\nepilogue",
        "preamble\r\n--@\r\nA: 1\r\n\r\nx\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@\r\nB: 1\r\n\r\ny\r\n--@--",
        "--@\r\nB: 1\r\n\r\ny\r\n--@\r\nA: 1\r\n\r\nx\r\n--@--",
        "--@\r\nA: 1\r\n\r\nxB: 1\r\n\r\ny\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@--\r\nB: 1\r\n\r\ny",
    ];
    assert_distinct(&templates, |template| multipart(template, "one"));
    for template in templates {
        assert_eq!(multipart(template, "one"), multipart(template, "--=_Part 2"), "{template:?}");
    }
    assert_eq!(multipart(templates[2], "one"), multipart(&format!("{}\r\n", templates[2]), "two"));
}

#[test]
fn doubtful_multipart_counts_as_bytes() {
    for template in [
        "no delimiter",
        "--@\r\nA: 1\r\n\r\nx",
        "--@\r\nA: 1\r\n\r\nx\r\n--@\r\n",
        "--@\nA: 1\n\nx\n--@--",
        "--@ \r\nA: 1\r\n\r\nx\r\n--@--",
        "--@\r\nA: 1\r\n--@--",
        "--@\r\n--@--",
        "x--@\r\nA: 1\r\n\r\nx\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@y\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@--y",
    ] {
        assert_ne!(multipart(template, "one"), multipart(template, "two"), "{template:?}");
    }
    // Under the first boundary, a lenient parser finds one more part than under the second.
    for template in [
        "--@\r\nA: 1\r\n\r\nx\n--one\r\nB: 1\r\n\r\ny\r\n--@--",
        "--@\r\nA: 1\r\n\r\nx\r\n--@--\r\n--one\r\nB: 1\r\n\r\ny",
    ] {
        assert_ne!(multipart(template, "one"), multipart(template, "two"), "{template:?}");
    }
    let two_boundaries =
        |b: &str| post(&format!("multipart/mixed; boundary=x; boundary={b}"), format!("--{b}--"));
    assert_ne!(two_boundaries("one"), two_boundaries("two"));
}

#[test]
fn thousands_of_names_are_sorted_too() {
    let join = |names: &[usize], entry: fn(&usize) -> String, separator| {
        names.iter().map(entry).collect::<Vec<_>>().join(separator)
    };
    let object = |names: &[usize]| format!("{{{}}}", join(names, |n| format!("\"name_{n}\":{n}"), ","));
    let form = |names: &[usize]| join(names, |n| format!("name_{}={n}", n % 5000), "&");
    let forwards: Vec<_> = (0..5000).collect();
    let backwards: Vec<_> = (0..5000).rev().collect();

    assert_eq!(post(JSON, object(&forwards)), post(JSON, object(&backwards)));
    assert_ne!(post(JSON, object(&forwards)), post(JSON, object(&backwards[1..])));
    assert!(!parses_as_json(object(&[&forwards[..], &[7]].concat()).as_bytes()));

    let repeated_last = post(FORM, form(&[&forwards[..], &[5007]].concat()));
    assert_eq!(repeated_last, post(FORM, form(&[&backwards[..], &[5007]].concat())));
    assert_ne!(repeated_last, post(FORM, form(&[&[5007], &forwards[..]].concat())));
}
