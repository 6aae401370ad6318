//! Values as they cross the ABI: a tree, written out in prefix order.

use linux_event_core::base::value::{Lent, Value};
use std::slice;

/// What a node is, and what its two numbers mean.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum LeKind {
    /// No value.
    Nothing,
    /// `bits` is a signed number.
    Integer,
    /// `bits` is an unsigned number.
    Unsigned,
    /// `bits` is a double.
    Number,
    /// `bits` is the address of `length` bytes.
    Bytes,
    /// The same, in UTF-8.
    Text,
    /// The same, as a packed socket address.
    Address,
    /// `bits` is an owner on the way out, and a handle on the way in.
    Object,
    /// `length` values follow. On the way in, `bits` counts all the nodes that they take.
    List,
    /// As a list, of `length` pairs of a name and a value.
    Record,
    /// As a record, with the fields of an Error.
    Error,
    /// The host's own false, which is both 0 and the empty string. This and the rest only come in.
    False,
    /// A reference to a sub.
    Code,
    /// An open filehandle, whose descriptor is `bits`.
    File,
    /// A filehandle whose bytes do not go straight to its descriptor.
    IndirectFile,
    /// An object with overloading, as a list of its string and its filehandle. It may lack either.
    Overloaded,
    /// Any other reference.
    Reference,
}

/// One node.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LeValue {
    pub kind: LeKind,
    pub bits: u64,
    pub length: usize,
}

impl LeValue {
    fn scalar(kind: LeKind, bits: u64) -> Self {
        Self { kind, bits, length: 0 }
    }

    fn string(kind: LeKind, Lent(bytes): Lent) -> Self {
        Self { kind, bits: bytes.cast::<u8>() as u64, length: bytes.len() }
    }

    fn branch(kind: LeKind, length: usize) -> Self {
        Self { kind, bits: 0, length }
    }

    /// # Safety
    /// It is one of the three kinds of string, and its bytes are still there.
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.bits as *const u8, self.length) }
    }
}

/// The nodes that the host is reading, and the value that they point into.
#[derive(Default)]
pub(crate) struct Reply {
    nodes: Vec<LeValue>,
    kept: Value,
}

impl Reply {
    pub fn keep(&mut self, value: Value) -> *const LeValue {
        const USUAL_NODES: usize = 1024;
        self.kept = value;
        self.nodes.clear();
        self.nodes.shrink_to(USUAL_NODES);
        write(&self.kept, &mut self.nodes);
        self.nodes.as_ptr()
    }

    /// A list of values that the core keeps.
    #[inline]
    pub fn lend(&mut self, values: &[Value]) -> *const LeValue {
        self.nodes.clear();
        write_list(values, &mut self.nodes);
        self.nodes.as_ptr()
    }
}

fn write(value: &Value, nodes: &mut Vec<LeValue>) {
    nodes.push(match value {
        Value::Nothing | Value::Handle(_) => LeValue::scalar(LeKind::Nothing, 0),
        &Value::Integer(number) => LeValue::scalar(LeKind::Integer, number as u64),
        &Value::Unsigned(number) => LeValue::scalar(LeKind::Unsigned, number),
        &Value::Number(number) => LeValue::scalar(LeKind::Number, number.to_bits()),
        Value::Object(owner) => LeValue::scalar(LeKind::Object, owner.0),
        Value::Bytes(bytes) => LeValue::string(LeKind::Bytes, bytes.as_ref().into()),
        Value::Text(text) => LeValue::string(LeKind::Text, text.as_bytes().into()),
        Value::Address(address) => LeValue::string(LeKind::Address, address.packed().into()),
        &Value::Lent(bytes) => LeValue::string(LeKind::Bytes, bytes),
        Value::List(items) => return write_list(items, nodes),
        Value::Record(fields) => return write_fields(LeKind::Record, fields, nodes),
        Value::Error(error) => return write_fields(LeKind::Error, error.fields(), nodes),
    });
}

fn write_list(items: &[Value], nodes: &mut Vec<LeValue>) {
    nodes.push(LeValue::branch(LeKind::List, items.len()));
    items.iter().for_each(|item| write(item, nodes));
}

fn write_fields(kind: LeKind, fields: &[(impl AsRef<str>, Value)], nodes: &mut Vec<LeValue>) {
    nodes.push(LeValue::branch(kind, fields.len()));
    for (name, value) in fields {
        nodes.push(LeValue::string(LeKind::Bytes, name.as_ref().as_bytes().into()));
        write(value, nodes);
    }
}
