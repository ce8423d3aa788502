//! What counts of a request's line and headers.

use http::{HeaderMap, HeaderValue};

use super::{FORM, JSON, assert_distinct, assert_groups, fingerprint, post};
use crate::fingerprint::{Media, RECIPE, canonical, exact, media, opaque};

type Headers = &'static [(&'static str, &'static str)];

#[test]
fn method_path_and_query_count() {
    let groups: &[&[&str]] = &[
        &["POST /pay", "POST /pay?", "POST https://example.com/pay", "POST http://other:8080/pay"],
        &["PUT /pay"],
        &["POST /pay/"],
        &["POST /Pay"],
        &["POST /p%61y"],
        &["POST /pay?a=x+y&b[0]=2", "POST /pay?b%5b0%5D=2&%61=x%20y"],
        &["POST /pay?a=1&a=2"],
        &["POST /pay?a=2&a=1"],
        &["POST /pay?a=%&b"],
        &["POST /pay?b&a=%"],
        &["POST /pay?a=%25&b"],
        &["POST /pay?a=%%&b&"],
    ];
    assert_groups(groups, |line| fingerprint(canonical, line, &[], ""));
}

#[test]
fn text_cannot_move_between_fields() {
    let cases =
        [("POST /ab", ""), ("POST /a?b", ""), ("POST /a", "b"), ("POST /a?b", "b"), ("POST /a?bb", "")];
    for recipe in [canonical, exact] {
        assert_distinct(&cases, |(line, body)| fingerprint(recipe, line, &[], body));
    }
}

#[test]
fn only_listed_headers_and_the_encoding_count() {
    let groups: &[&[Headers]] = &[
        &[&[], &[("x-c", "1")], &[("authorization", "Bearer new")]],
        &[&[("x-a", "")]],
        &[&[("x-a", ""), ("x-a", "")]],
        &[&[("x-b", "")]],
        &[&[("x-a", "1"), ("x-b", "2")], &[("x-b", "2"), ("x-a", "1")]],
        &[&[("x-a", "1"), ("x-a", "2")]],
        &[&[("x-a", "2"), ("x-a", "1")]],
        &[&[("x-a", "12")]],
        &[&[("content-encoding", "gzip")]],
        &[&[("content-encoding", "br")]],
        &[&[("content-type", "")]],
        &[&[("content-type", JSON)]],
        &[&[("content-type", JSON), ("content-type", JSON)]],
        &[&[("content-type", JSON), ("content-type", FORM)]],
    ];
    for recipe in [canonical, exact] {
        assert_groups(groups, |headers| fingerprint(recipe, "POST /pay", headers, "{}"));
    }
}

#[test]
fn media_types_ignore_spelling() {
    let groups: &[&[&str]] = &[
        &[JSON, "Application/JSON", "application/json;", "application/json ; Charset=\"UTF-8\" "],
        &["application/merge-patch+json"],
        &["text/plain", "text/plain;charset=utf-8", "text/plain;charset=utf8"],
        &["text/plain;charset=iso-8859-1", "text/plain; charset=ISO-8859-1"],
        &["text/plain;charset=utf-16"],
        &["text/plain;charset=utf-8;charset=utf-16"],
        &["text/plain;charset=utf-16;charset=utf-8"],
        &["a/b;v=1;w=x", "a/b; W=\"x\"; v=1"],
        &["a/b;v=1;w=X"],
        &["a/b;v=\"1;w=x\""],
        &["a/b;v=1;v=2"],
        &["a/b;v=2;v=1"],
        &["a/b;v=\"\\1\""],
        &["a/b;v=1"],
        &["a/b;boundary=one"],
        &["a/b;boundary=two"],
    ];
    assert_groups(groups, |content_type| post(content_type, "{}"));
}

#[test]
fn a_body_is_parsed_only_when_its_headers_leave_no_doubt() {
    let parses = |headers: &[_]| {
        fingerprint(canonical, "POST /", headers, "[1]") == fingerprint(canonical, "POST /", headers, "[ 1 ]")
    };
    for content_type in [JSON, "APPLICATION/VND.API+JSON", "application/json; v=2; charset=utf-8"] {
        assert!(parses(&[("content-type", content_type)]), "{content_type}");
    }
    for content_type in [
        "text/plain",
        "application/json;charset=shift_jis",
        "application/json;v",
        "application/json, a/b+json",
    ] {
        assert!(!parses(&[("content-type", content_type)]), "{content_type}");
    }
    assert!(!parses(&[]));
    assert!(!parses(&[("content-type", JSON), ("content-type", JSON)]));
    assert!(!parses(&[("content-type", JSON), ("content-encoding", "br")]));
}

#[test]
fn the_exact_recipe_counts_spelling() {
    let cases = [
        ("POST /?a&b", JSON, "{}"),
        ("POST /?b&a", JSON, "{}"),
        ("POST /?a&b", "application/JSON", "{}"),
        ("POST /?a&b", JSON, "{ }"),
    ];
    assert_distinct(&cases, |(line, media, body)| fingerprint(exact, line, &[("content-type", media)], body));
}

#[test]
fn media_is_told_from_the_type_alone() {
    assert_eq!(media(&HeaderMap::new()), Media::Other);
    for (content_type, expected) in [
        ("Application/Json ;charset=latin1", Media::Json),
        ("application/problem+json; broken", Media::Json),
        ("application/jsonl", Media::Other),
        ("text/plain; x=a+json", Media::Other),
        (FORM, Media::Form),
        ("Multipart/Mixed; boundary=x", Media::Multipart),
        ("application/grpc", Media::Grpc),
        ("application/GRPC+json", Media::Grpc),
        ("application/grpc-web-text+proto", Media::Grpc),
        ("application/grpcx", Media::Other),
        ("", Media::Other),
    ] {
        let headers =
            HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        assert_eq!(media(&headers), expected, "{content_type}");
    }
}

/// Stored fingerprints must still match after an upgrade. If this fails, the change needs a new recipe.
#[test]
fn recipe_1_is_pinned() {
    let headers = [("content-type", "Text/Plain; b=2; A=\"x\""), ("x-b", "1"), ("content-encoding", "br")];
    let wide: Vec<_> = (0..100).map(|n| format!("\"member_number_{n}\":{n}")).collect();
    let padded = |length| format!("{{\"a\":\"{}\"}}", "x".repeat(length));
    let fingerprints = [
        opaque(b"payload"),
        fingerprint(exact, "PUT /a?b=%31", &headers, "text"),
        fingerprint(canonical, "PUT /a?b=%31&a", &headers, "text"),
        fingerprint(canonical, "POST /?%", &[], ""),
        post(JSON, r#"{"amount":1.50,"to":["\u00e9",null,{}],"capture":true}"#),
        post(JSON, format!("[{{{}}},{},{}]", wide.join(","), padded(507), padded(508))),
        post(FORM, "z=%26%25=&k%3D=+&l[][y]=1&l[][x]=2&flag"),
        post("multipart/form-data; boundary=b", "pre\r\n--b\r\nA: 1\r\n\r\nx\r\n--b--\r\npost"),
        post("multipart/form-data; boundary=b", "broken"),
    ];
    let pinned = [
        "feab220ba5792ea1e241ad7b46f4c1d40e53438c09246f988f50f6ed0624f8d4",
        "b1887bd71cde44145fa4ad5b1847d27101ea85636787a443411c10632139d90d",
        "1a550c8195b7fa578be9696898fa87e2c54779c5699302fb26ac9a5ccb8223e7",
        "81ec248f8f29783066bfd4731c1d5b932d8a2692726f8667337072fd6bae27c3",
        "0fd903dafcb8bfdef5d6c4aef7dd23874b9c596e4bd08d2c50254765d083a932",
        "e80e206f5714af0ac6324988c64b85f864cd49e284707046dfabd9cf779fa7b5",
        "d633800c9056b0a5dd18b478a1b2e19d8f5bd5d75d2ad10910fd4d0728be2ea5",
        "8e8a74373af1c1a485d450d9470eb35514f4f2c10f06e46b2e2148b2d5ccbd22",
        "d2eb162f78fa17b95eec5430cd56bd6297aca6e298b200753ed4d80b5f73997d",
    ];
    let hex = |fingerprint: [u8; 32]| fingerprint.map(|byte| format!("{byte:02x}")).concat();
    assert_eq!((RECIPE, fingerprints.map(hex)), (1, pinned.map(String::from)));
}
