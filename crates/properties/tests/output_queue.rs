//! The queue of a Stream's output.

use super::check;
use linux_event_core::base::output_queue::{Front, OutputQueue};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Clone, Debug)]
enum Step {
    /// A write in two parts, of which the kernel has taken the first `skip` bytes.
    Push {
        length: usize,
        cut: Index,
        skip: Index,
    },
    PushDescriptor {
        length: usize,
    },
    /// The kernel is offered up to `limit` bytes, and takes up to `taken`.
    Send {
        limit: usize,
        taken: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let length = || prop_oneof![8 => 1..50usize, 1 => 1..100_000usize];
    prop_oneof![
        6 => (length(), any::<(Index, Index)>()).prop_map(|(length, (cut, skip))| Step::Push { length, cut, skip }),
        1 => length().prop_map(|length| Step::PushDescriptor { length }),
        4 => (1..90_000usize, prop_oneof![0..30usize, 0..40_000usize]).prop_map(|(limit, taken)| Step::Send { limit, taken }),
    ]
}

/// Bytes, and the offsets of those that carry a descriptor.
#[derive(Default, PartialEq)]
struct Wire(Vec<u8>, Vec<usize>);

fn send(queue: &mut OutputQueue, wire: &mut Wire, limit: usize, taken: usize) {
    let outcome = queue.offer(limit as u64, |front| {
        let offered = match front {
            Front::Bytes(parts) => parts.iter().map(|part| &part[..]).collect::<Vec<_>>().concat(),
            Front::WithDescriptors(bytes, _) => {
                wire.1.extend((taken > 0).then_some(wire.0.len()));
                bytes.to_vec()
            }
            Front::File(..) => return Err("no file was queued"),
        };
        assert!((1..=limit).contains(&offered.len()));
        let count = taken.min(offered.len());
        wire.0.extend_from_slice(&offered[..count]);
        Ok(count)
    });
    outcome.unwrap();
}

#[test]
fn bytes_and_descriptors_leave_in_order_however_writes_and_sends_are_cut() {
    let source: Vec<u8> = (0..101_000).map(|at| (at % 251) as u8).collect();
    check(300, vec(step(), 1..60), |steps| {
        let (mut queue, mut written, mut sent) = (OutputQueue::default(), Wire::default(), Wire::default());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Push { length, cut, skip } => {
                    let (bytes, cut, skip) =
                        (&source[number..][..length], cut.index(length), skip.index(length));
                    queue.push(&[&bytes[..cut], &[], &bytes[cut..]], skip);
                    written.0.extend_from_slice(&bytes[skip..]);
                }
                Step::PushDescriptor { length } => {
                    let bytes = &source[number..][..length];
                    queue.push_descriptors(bytes, vec![std::fs::File::open("/dev/null")?.into()]);
                    written.1.push(written.0.len());
                    written.0.extend_from_slice(bytes);
                }
                Step::Send { limit, taken } if !queue.is_empty() => send(&mut queue, &mut sent, limit, taken),
                Step::Send { .. } => {}
            }
            prop_assert_eq!(queue.len() as usize, written.0.len() - sent.0.len());
            prop_assert_eq!(queue.memory() > queue.len(), written.1.len() > sent.1.len());
        }
        while !queue.is_empty() {
            send(&mut queue, &mut sent, usize::MAX, usize::MAX);
        }
        prop_assert!(sent == written);
        Ok(())
    });
}
