/* Stands between the host and Rust. It asks Rust what to do, and does it after Rust has returned,
 * so that a croak passes only through C. */

#include "trampoline.h"

#include <XSUB.h>

struct trampoline_context {
    const les_consumer_host_api_v1_t *host;
    void *host_context;
    trampoline_consumer consumer;
    CV *resumer;
};

void *trampoline_new(const les_consumer_host_api_v1_t *host, void *host_context, trampoline_consumer consumer)
{
    trampoline_context *context = malloc(sizeof *context);
    if (context)
        *context = (trampoline_context){ host, host_context, consumer, NULL };
    else
        consumer.drop(consumer.state);
    return context;
}

/* A new thread's copy of a resumer does nothing. */
static int forget_context(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(parameters);
    magic->mg_ptr = NULL;
    return 0;
}

/* The interpreter's last sweep may free a resumer before its context. */
static int forget_resumer(pTHX_ SV *resumer, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(resumer);
    if (magic->mg_ptr)
        ((trampoline_context *)magic->mg_ptr)->resumer = NULL;
    return 0;
}

static const MGVTBL resumer_magic = { .svt_free = forget_resumer, .svt_dup = forget_context };

XS_INTERNAL(resume)
{
    dXSARGS;
    trampoline_context *context = (void *)mg_findext((SV *)cv, PERL_MAGIC_ext, &resumer_magic)->mg_ptr;
    const bool flows = context && context->host->resume(aTHX_ context->host_context);
    PERL_UNUSED_VAR(items);
    ST(0) = boolSV(flows);
    XSRETURN(1);
}

SV *trampoline_resumer(pTHX_ trampoline_context *context)
{
    if (!context->resumer) {
        SV *code = (SV *)(context->resumer = newXS(NULL, resume, __FILE__));
        sv_magicext(code, NULL, PERL_MAGIC_ext, &resumer_magic, (char *)context, 0)->mg_flags |= MGf_DUP;
    }
    return newRV_inc((SV *)context->resumer);
}

/* Makes the call that starts at `call`, and returns the start of the next. */
static SV **call_method_at(pTHX_ SV *stream, SV **call)
{
    dSP;
    const IV count = SvIVX(call[0]);
    PUSHMARK(SP);
    EXTEND(SP, count + 1);
    PUSHs(sv_mortalcopy(stream));
    for (IV index = 0; index < count; index++)
        PUSHs(call[2 + index]);
    PUTBACK;
    call_sv(call[1], G_METHOD | G_VOID | G_DISCARD);
    return call + 2 + count;
}

static int visit_rust(pTHX_ trampoline_context *context, trampoline_visit visit, size_t *consumed)
{
    const les_consumer_host_api_v1_t *host = context->host;
#ifdef MULTIPLICITY
    visit.interpreter = aTHX;
#endif
    visit.context = context;
    ENTER;
    SAVETMPS;
    visit.calls = (AV *)sv_2mortal((SV *)newAV_alloc_x(8));
    context->consumer.visit(context->consumer.state, &visit);

    /* Stored first, so that a method that dies is not given the same input again. */
    if (consumed)
        *consumed = visit.consumed;
    if (visit.exception)
        sv_2mortal(visit.exception);
    for (SV **call = AvARRAY(visit.calls), **end = call + av_count(visit.calls); call < end;) {
        call = call_method_at(aTHX_ host->stream(aTHX_ context->host_context), call);
        if (visit.request == trampoline_DELIVER && host->is_closed(aTHX_ context->host_context))
            break;
    }
    if (visit.exception)
        croak_sv(visit.exception);
    FREETMPS;
    LEAVE;
    return visit.status;
}

int trampoline_message(pTHX_ void *context, SV *frame)
{
    trampoline_visit visit = { .request = trampoline_DELIVER };
    visit.bytes = SvPV(frame, visit.length);
    return visit_rust(aTHX_ context, visit, NULL);
}

int trampoline_input(pTHX_ void *context, const char *data, size_t length, size_t *consumed)
{
    const trampoline_visit visit = { .request = trampoline_DELIVER, .bytes = data, .length = length };
    return visit_rust(aTHX_ context, visit, consumed);
}

int trampoline_flush(pTHX_ void *context)
{
    const trampoline_visit visit = { .request = trampoline_FLUSH, .bytes = "" };
    return visit_rust(aTHX_ context, visit, NULL);
}

void trampoline_event(pTHX_ void *context, uint32_t code, int error, const char *text)
{
    const trampoline_visit visit = {
        .request = trampoline_EVENT, .bytes = text, .length = strlen(text), .code = code, .error = error
    };
    visit_rust(aTHX_ context, visit, NULL);
}

void trampoline_destroy(pTHX_ void *pointer)
{
    trampoline_context *context = pointer;
    if (context->resumer) {
        mg_findext((SV *)context->resumer, PERL_MAGIC_ext, &resumer_magic)->mg_ptr = NULL;
        SvREFCNT_dec(context->resumer);
    }
    context->consumer.drop(context->consumer.state);
    free(context);
}
