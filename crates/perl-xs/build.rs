//! Generates the bindings and compiles the trampoline, for the perl that `PERL` or the path names.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const CONSUMER_INCLUDE: &str = "../../lib/Linux/Event/include";

/// None of these runs Perl code or croaks, given values that Rust has just made.
const PERL_FUNCTIONS: &str =
    "Perl_(newSV_type|newSViv|newSVnv|newSVpvn_flags|newRV_noinc|av_push|av_clear|hv_common_key_len|sv_free)";

fn perl_config(key: &str) -> Result<String, Box<dyn Error>> {
    let perl = env::var("PERL").unwrap_or_else(|_| "perl".into());
    let output = Command::new(&perl)
        .args(["-MConfig", "-e", "print $Config{+shift} // ''", key])
        .output()
        .map_err(|error| format!("cannot run {perl}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{perl} cannot report {key}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=PERL");
    println!("cargo::rerun-if-changed=c");
    println!("cargo::rerun-if-changed={CONSUMER_INCLUDE}");
    println!("cargo::rustc-check-cfg=cfg(multiplicity)");
    if perl_config("usemultiplicity")? == "define" {
        println!("cargo::rustc-cfg=multiplicity");
    }

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut flags: Vec<String> = perl_config("ccflags")?.split_whitespace().map(Into::into).collect();
    flags.push(format!("-isystem{}/CORE", perl_config("archlibexp")?));
    flags.extend([format!("-I{CONSUMER_INCLUDE}"), "-I.".into()]);

    // Which of Perl's functions are inline changes with its version; those get a wrapper in C.
    let wrappers = out.join("inline.c");
    bindgen::builder()
        .header("c/trampoline.h")
        .clang_args(flags.iter().filter(|flag| !flag.starts_with("-f")))
        .allowlist_function(PERL_FUNCTIONS)
        .allowlist_item("trampoline_.*|les_consumer_.*|LES_CONSUMER_.*")
        .allowlist_var("SVf_UTF8|HV_FETCH_ISSTORE")
        .allowlist_type("svtype|SV|AV|HV|PerlInterpreter|STRLEN|IV|NV|[IU]32")
        .allowlist_recursively(false)
        .opaque_type("SV|AV|HV|PerlInterpreter")
        .wrap_static_fns(true)
        .wrap_static_fns_path(&wrappers)
        .formatter(bindgen::Formatter::None)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .rust_target(bindgen::RustTarget::stable(85, 0).map_err(|error| error.to_string())?)
        .generate()?
        .write_to_file(out.join("bindings.rs"))?;

    let mut build = cc::Build::new();
    build.compiler(perl_config("cc")?.split_whitespace().last().unwrap_or("cc"));
    for flag in &flags {
        build.flag(flag);
    }
    build.file("c/trampoline.c").file(wrappers).try_compile("trampoline")?;
    Ok(())
}
