/* The one XS object of Linux::Event. It converts values, holds references and calls Perl; the core decides. */

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"
#include "perliol.h"

#include <pthread.h>

#include "linux_event_consumer.h"
#include "linux_event_core.h"
#include "glue.h"

#include "runtime.c"
#include "object.c"
#include "errors.c"
#include "values.c"
#include "handles.c"
#include "changes.c"
#include "calls.c"
#include "arguments.c"
#include "callback.c"
#include "dispatch.c"
#include "call_site.c"
#include "timer.c"
#include "output.c"
#include "consumer.c"
#include "forks.c"
#include "departures.c"
#include "signals.c"
#include "environment.c"

MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

PROTOTYPES: DISABLE

BOOT:
{
    MY_CXT_INIT;
    start_runtime(aTHX_ &MY_CXT);
    call_atexit(end_runtime, NULL);
    follow_forks();
    follow_flushes(aTHX);
    follow_signals(aTHX);
    guard_environment(aTHX);
    mark_hot_methods(aTHX);
}

INCLUDE: native.xsh

INCLUDE: spawn.xsh

INCLUDE: loop.xsh

INCLUDE: timer.xsh

INCLUDE: output.xsh

INCLUDE: consumer.xsh
