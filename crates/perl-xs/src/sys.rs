//! Generated bindings: the consumer header, the trampoline, and Perl's constructors of values.

#![allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

/// Calls a function that is declared with `pTHX_`.
#[cfg(multiplicity)]
macro_rules! with_interpreter {
    ($interpreter:expr, $function:ident($($argument:expr),*)) => {
        $crate::sys::$function($interpreter, $($argument),*)
    };
}

#[cfg(not(multiplicity))]
macro_rules! with_interpreter {
    ($interpreter:expr, $function:ident($($argument:expr),*)) => {{
        let _ = $interpreter;
        $crate::sys::$function($($argument),*)
    }};
}
