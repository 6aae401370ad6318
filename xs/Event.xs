/* The one XS object of Linux::Event. It converts values, holds references and calls Perl; the core decides. */

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"
#include "perliol.h"

#include <pthread.h>

#include "linux_event_consumer.h"
#include "include/linux_event_core.h"

/* A name without a folder is in both fast/ and plain/, and Makefile.PL chooses one. See docs/xs.md. */
#include "object_layout.h"
#include "include/glue.h"

#include "guards/interpreter.c"
#include "glue/runtime.c"
#include "glue/object.c"
#include "glue/errors.c"
#include "glue/values.c"
#include "guards/handles.c"
#include "glue/changes.c"
#include "glue/nodes.c"
#include "glue/call_names.c"
#include "guards/call_checker.c"
#include "glue/calls.c"
#include "argument_scalars.c"
#include "sub_entry.c"
#include "call_site.c"
#include "glue/arguments.c"
#include "glue/callback.c"
#include "glue/stream.c"
#include "glue/dispatch.c"
#include "xsubs/timer.c"
#include "xsubs/watch.c"
#include "xsubs/output.c"
#include "guards/async_subs.c"
#include "glue/awaitable.c"
#include "await_op.c"
#include "xsubs/read.c"
#include "glue/consumer.c"
#include "glue/psgi_environment.c"
#include "environment_reuse.c"
#include "xsubs/web.c"
#include "guards/exit_flush.c"
#include "guards/signals.c"
#include "guards/forks.c"
#include "guards/environment.c"

MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

PROTOTYPES: DISABLE

BOOT:
{
    MY_CXT_INIT;
    start_runtime(aTHX_ &MY_CXT);
    call_atexit(end_runtime, NULL);
    check_call_names(aTHX_ "Linux::Event::_Core::Native::call_runtime", 1);
    check_call_names(aTHX_ "Linux::Event::_Core::Native::call", 2);
    check_call_names(aTHX_ "Linux::Event::_Core::Native::create", 3);
    check_call_names(aTHX_ "Linux::Event::_Core::Native::operation_with_callback", 1);
    define_awaitable_methods(aTHX);
    install_fork_hooks();
    install_flush_hook(aTHX);
    install_signal_hooks(aTHX);
    install_environment_hooks(aTHX);
}

INCLUDE: xsubs/native.xsh

INCLUDE: xsubs/operation.xsh

INCLUDE: xsubs/spawn.xsh

INCLUDE: xsubs/loop.xsh

INCLUDE: xsubs/watch.xsh

INCLUDE: xsubs/timer.xsh

INCLUDE: xsubs/stream.xsh

INCLUDE: xsubs/output.xsh

INCLUDE: xsubs/read.xsh

INCLUDE: xsubs/consumer.xsh

INCLUDE: xsubs/web.xsh
