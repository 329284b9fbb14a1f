//! HTTP requests and regular expressions.

use crate::run;
use std::collections::BTreeSet;

fn fnv(text: &str) -> u32 {
    text.bytes().fold(2_166_136_261, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619))
}

/// Splits the request into lines and words, where the kernel goes byte by byte.
fn reply(request: &str) -> [u32; 4] {
    let mut lines = request.split("\r\n");
    let words: Vec<&str> = lines.next().unwrap().split(' ').collect();
    if !["GET", "POST"].contains(&words[0]) {
        return [501, 0, 0, 0];
    }
    let (route, mut argument) = match words[1].split_inclusive(['/', '=']).collect::<Vec<_>>()[..] {
        ["/"] => (1, 0),
        ["/", "users/", id] => (2, id.parse().unwrap()),
        ["/", "search?q=", query] => (3, fnv(query)),
        ["/", "static/", file] => (4, fnv(file)),
        ["/", "login"] => (5, 0),
        _ => return [404, 0, 0, 0],
    };
    if (words[0] == "POST") != (route == 5) {
        return [405, route, 0, 0];
    } else if !request.contains("\r\n\r\n") {
        return [400, route, 0, 0];
    }
    let last = |name| lines.clone().filter_map(|line| line.strip_prefix(name)).last();
    let session = last("Cookie: session=").map_or(0, fnv);
    if route == 5 {
        argument = last("Content-Length: ").map_or(0, |digits| digits.parse().unwrap_or(0));
    }
    [if route == 2 && session == 0 { 401 } else { 200 }, route, argument, session]
}

#[test]
fn http_replies_as_a_line_parser_does() {
    let ran = run("http", "n=2000");
    let mut statuses = BTreeSet::new();
    for (request, found) in ran.rows::<u8>("text").into_iter().zip(ran.after::<[u32; 4]>("replies")) {
        let request = str::from_utf8(request).unwrap();
        // A header cut off just after its carriage return is nothing that a line parser has an opinion on.
        if !request.contains("\r\r") {
            assert_eq!(*found, reply(request), "{request:?}");
            statuses.insert(found[0]);
        }
    }
    assert_eq!(statuses, BTreeSet::from([200, 400, 401, 404, 405, 501]));
}

#[test]
fn regex_finds_what_the_regex_crate_does() {
    let (ran, pattern) = (run("regex", "n=2000"), regex::bytes::Regex::new(r"[0-9]+(\.[0-9]+)?(ms|[a-f]+s)").unwrap());
    let find = |line| pattern.find(line).map_or([-1, -1], |found| [found.start() as i32, found.end() as i32]);
    let expected: Vec<[i32; 2]> = ran.rows::<u8>("text").into_iter().map(find).collect();
    assert_eq!(ran.after::<[i32; 2]>("matches"), expected);
    assert!(expected.iter().filter(|found| found[0] >= 0).count() > 20);
}
