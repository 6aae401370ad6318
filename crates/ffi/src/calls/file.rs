//! Calls on a File.

use super::{Call, Request};
use crate::options::rules::{byte_string, filehandle, integer, optional, path, positive};
use crate::options::{Argument, CommonOptions, Options, options};
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use linux_event_core::base::words::Word;
use linux_event_core::resources::file::{File, HandleRequest, PathRequest};
use std::os::fd::RawFd;
use std::path::PathBuf;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| call.create(File::new(FileOptions::read(args.at(0))?.max_size))),
    ("state", |call, _| call.view(File::state)),
    ("is_terminal", |call, _| call.view(|file: &File| file.state().is_terminal())),
    ("pending", |call, _| call.view(File::pending)),
    ("check_active", |call, _| call.try_view(File::check_active)),
    ("close", |call, _| call.call_infallible(File::close)),
    // Takes the operation, its options, the method's name and its arguments.
    ("start", |call, args| {
        let (file, operation) = (call.handle, args.at(0).handle());
        let work = Work::read(call.subject()?, method(args.at(2))?, args.at(1), |index| args.at(3 + index))?;
        work.start(call, file, operation).map(Value::from)
    }),
    // Makes the operation too, for a method with no options. Takes the name, the File and the arguments.
    ("operation", |call, args| {
        let (file, method) = (args.at(1).handle(), method(args.at(0))?);
        call.find::<File>(file)?.check_active()?;
        let loop_id = call.core.loop_to_wait_on(file)?;
        let work = Work::read(call.find(file)?, method, Argument::NOTHING, |index| args.at(2 + index))?;
        let operation = call.core.operation_new(call.owner, loop_id, method.name().into(), None)?;
        work.start(call, file, operation).inspect_err(|_| _ = call.core.cancel_operation(operation))?;
        Ok(Value::Handle(operation))
    }),
];

options! {
    struct FileOptions {
        max_size: usize = 1 << 30 => positive,
    }
    includes { common: CommonOptions }
}

options! {
    struct ReadFileOptions {
        max_size: Option<usize> = None => optional(positive),
    }
}

options! {
    struct CreateOptions {
        permissions: Option<u32> = None => optional(integer(0, 0o7777)),
    }
}

linux_event_core::words! {
    enum Method {
        Stat = "stat",
        ReadAt = "read_at",
        WriteAt = "write_at",
        Append = "append",
        Sync = "sync",
        ReadFile = "read_file",
        WriteFile = "write_file",
        Open = "open",
        Lstat = "lstat",
        List = "list",
        Rename = "rename",
        Unlink = "unlink",
        Mkdir = "mkdir",
        Rmdir = "rmdir",
    }
}

fn method(name: Argument<'_>) -> Result<Method> {
    crate::options::rules::word(name)
}

enum Work {
    OnPath(PathBuf, PathRequest),
    OnHandle(RawFd, HandleRequest),
}

impl Work {
    fn read<'a>(
        file: &File,
        method: Method,
        options: Argument<'_>,
        argument: impl Fn(usize) -> Argument<'a>,
    ) -> Result<Self> {
        let on_path = |request| Ok(Self::OnPath(path(argument(0).named("path"))?, request));
        let on_handle = |request| Ok(Self::OnHandle(filehandle(argument(0).named("the handle"))?, request));
        let offset = || integer(0, i64::MAX)(argument(1).named("offset"));
        let bytes = |index| byte_string(argument(index).named("bytes"));
        let permissions =
            |default| -> Result<u32> { Ok(CreateOptions::read(options)?.permissions.unwrap_or(default)) };
        if !matches!(method, Method::ReadFile | Method::WriteFile | Method::Open | Method::Mkdir) {
            <()>::read(options)?;
        }
        match method {
            Method::ReadFile => {
                let max_size = ReadFileOptions::read(options)?.max_size.unwrap_or(file.max_size());
                on_path(PathRequest::ReadFile { max_size })
            }
            Method::WriteFile => {
                on_path(PathRequest::WriteFile { bytes: bytes(1)?, permissions: permissions(0o666)? })
            }
            Method::Open => {
                let flags = integer(0, i32::MAX)(argument(1).named("mode"))?;
                on_path(PathRequest::Open { flags, permissions: permissions(0o666)? })
            }
            Method::Stat => on_path(PathRequest::Stat),
            Method::Lstat => on_path(PathRequest::Lstat),
            Method::List => on_path(PathRequest::List),
            Method::Rename => on_path(PathRequest::Rename { to: path(argument(1).named("the new path"))? }),
            Method::Unlink => on_path(PathRequest::Unlink),
            Method::Mkdir => on_path(PathRequest::Mkdir { permissions: permissions(0o777)? }),
            Method::Rmdir => on_path(PathRequest::Rmdir),
            Method::ReadAt => {
                let length = integer(0, usize::MAX)(argument(2).named("length"))?;
                on_handle(HandleRequest::ReadAt { offset: offset()?, length })
            }
            Method::WriteAt => on_handle(HandleRequest::WriteAt { offset: offset()?, bytes: bytes(2)? }),
            Method::Append => on_handle(HandleRequest::Append { bytes: bytes(1)? }),
            Method::Sync => on_handle(HandleRequest::Sync),
        }
    }

    fn start(self, call: &mut Request<'_>, file: Handle, operation: Handle) -> Result<()> {
        call.core.command(file, |file: &mut File, cx| match self {
            Self::OnPath(path, request) => file.on_path(cx, operation, path, request),
            Self::OnHandle(fd, request) => file.on_handle(cx, operation, fd, request),
        })
    }
}
