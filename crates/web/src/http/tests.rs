use super::Limits;
use crate::replay::{self, Transcript};

const LIMITS: Limits =
    Limits { max_head: 200, max_body: 12, head_timeout: 0, body_timeout: 0, keepalive_timeout: 0 };

const SAMPLES: &[&str] = &[
    "GET /a%20b?c=d HTTP/1.1\r\nHost: h\r\nCookie: a\r\nX: 1\r\nCookie: b\r\nx: 2\r\n\r\n",
    "\r\nHEAD http://there?q HTTP/1.1\nHost: h\n\n",
    "POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\nhello",
    "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\nA\r\nllo, world\r\n0\r\nT: v\r\n\r\n",
    "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
    "OPTIONS * HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n",
];

const REFUSED: &[&str] = &[
    "PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 13\r\n\r\n",
    "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nC\r\nhello, world\r\n1\r\n!\r\n0\r\n\r\n",
    "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: gzip\r\n\r\n",
    "GET / HTTP/1.1\r\nHost: h\r\nExpect: more\r\n\r\n",
];

fn play(input: &str) -> Transcript {
    replay::http(LIMITS, [input.as_bytes()])
}

fn statuses(transcript: &Transcript) -> Vec<String> {
    let output = String::from_utf8_lossy(&transcript.output);
    output.split("HTTP/1.1 ").skip(1).map(|response| response[..3].to_owned()).collect()
}

#[test]
fn pipelined_requests_become_variables_and_bodies() {
    let transcript = play(&SAMPLES.concat());
    assert_eq!(statuses(&transcript), ["200", "200", "100", "200", "200", "200", "200"]);
    let expected: [(&[&str], &str); 4] = [
        (&["PATH_INFO=/a b\n", "QUERY_STRING=c=d\n", "HTTP_HOST=h\nHTTP_COOKIE=a; b\nHTTP_X=1, 2\n"], ""),
        (&["REQUEST_URI=/?q\n", "HTTP_HOST=there\n"], ""),
        (&["CONTENT_LENGTH=5\n"], "hello"),
        (&["CONTENT_LENGTH=12\n"], "hello, world"),
    ];
    for ((variables, body), (lines, expected_body)) in transcript.requests.iter().zip(expected) {
        assert!(lines.iter().all(|line| variables.contains(line)), "{variables}");
        assert_eq!(body, expected_body.as_bytes());
    }
}

#[test]
fn a_head_of_exactly_max_head_is_taken_and_one_byte_more_is_not() {
    let head = |size: usize| format!("GET / HTTP/1.0\r\nX: {}\r\n\r\n", "x".repeat(size - 23));
    assert_eq!([statuses(&play(&head(200))), statuses(&play(&head(201)))], [["200"], ["431"]]);
}

#[test]
fn a_long_body_comes_out_whole_through_messages() {
    let body: Vec<u8> = (0..3_000_000u32).map(|at| (at % 251) as u8).collect();
    let input = [b"PUT / HTTP/1.0\r\nContent-Length: 3000000\r\n\r\n", &body[..]].concat();
    assert!(replay::http(Limits::default(), input.chunks(65536)).requests[0].1 == body);
}

#[test]
fn the_result_never_depends_on_how_the_bytes_are_split() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input: Vec<u8> =
            (0..3).flat_map(|_| SAMPLES[random.usize(..SAMPLES.len())].bytes()).collect();
        input.extend(REFUSED[random.usize(..REFUSED.len())].bytes());
        for _ in 0..random.usize(..4) {
            let at = random.usize(..input.len());
            let byte = random.choice(*b"\r\n\0 :;,%9fx\xff").unwrap();
            match random.usize(..4) {
                0 => input[at] = byte,
                1 => drop(input.remove(at)),
                2 => input.insert(at, byte),
                _ => drop(input.splice(at..at, vec![byte; random.usize(..250)])),
            }
        }
        let whole = replay::http(LIMITS, [&input[..]]);
        for sizes in [[1; 3], [random.u8(..8), random.u8(..40), random.u8(..)]] {
            assert_eq!(replay::http(LIMITS, replay::split(&input, &sizes)), whole, "seed {seed}");
        }
        seen.extend(statuses(&whole));
    }
    for status in ["100", "200", "400", "413", "414", "417", "431", "501"] {
        assert!(seen.contains(status), "no input led to {status}");
    }
}
