/* A native consumer for the tests. It leaves every decision to the stream's Perl methods:
 * c_create($id), c_message($frame), c_input($bytes), c_flush and c_event($code, $errno, $text). */

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

#include "linux_event_consumer.h"

typedef struct {
    const les_consumer_host_api_v1_t *host;
    void *host_context;
} Context;

/* Returns the method's first result, and stores its second. */
static IV ask(pTHX_ Context *context, const char *method, size_t *second, int count, SV **arguments)
{
    dSP;
    IV first = 0;
    ENTER;
    SAVETMPS;
    PUSHMARK(SP);
    XPUSHs(sv_mortalcopy(context->host->stream(aTHX_ context->host_context)));
    for (int index = 0; index < count; index++)
        mXPUSHs(arguments[index]);
    PUTBACK;
    count = call_method(method, G_LIST);
    SPAGAIN;
    SP -= count;
    if (count > 0)
        first = SvIV(SP[1]);
    if (count > 1 && second)
        *second = SvUV(SP[2]);
    PUTBACK;
    FREETMPS;
    LEAVE;
    return first;
}

static void free_unless_taken(pTHX_ void *slot)
{
    PERL_UNUSED_CONTEXT;
    free(*(Context **)slot);
}

static void *create(pTHX_ const les_consumer_host_api_v1_t *host, void *host_context, SV *stream)
{
    Context *context = malloc(sizeof *context), *taken = NULL;
    SV *id = newSVuv(PTR2UV(context));
    PERL_UNUSED_ARG(stream);
    *context = (Context){ host, host_context };
    ENTER;
    SAVEDESTRUCTOR_X(free_unless_taken, &context);
    if (ask(aTHX_ context, "c_create", NULL, 1, &id))
        taken = context, context = NULL;
    LEAVE;
    return taken;
}

static int message(pTHX_ void *context, SV *frame)
{
    SV *reference = newRV_inc(frame);
    return ask(aTHX_ context, "c_message", NULL, 1, &reference);
}

static int input(pTHX_ void *context, const char *data, size_t length, size_t *consumed)
{
    SV *before = sv_2mortal(newSVpvn(data, length)), *copy = newSVpvn(data, length);
    int status = ask(aTHX_ context, "c_input", consumed, 1, &copy);
    if (memNE(data, SvPVX(before), length))
        croak("the input changed during the call");
    return status;
}

static int flush(pTHX_ void *context)
{
    return ask(aTHX_ context, "c_flush", NULL, 0, NULL);
}

static void event(pTHX_ void *context, uint32_t code, int error, const char *text)
{
    SV *arguments[] = { newSVuv(code), newSViv(error), newSVpv(text, 0) };
    ask(aTHX_ context, "c_event", NULL, 3, arguments);
}

/* It may not throw, so it only writes down what it sees. */
static void destroy(pTHX_ void *pointer)
{
    Context *context = pointer;
    SV *stream = context->host->stream(aTHX_ context->host_context);
    SV **events = SvROK(stream) ? hv_fetchs((HV *)SvRV(stream), "events", 0) : NULL;
    if (events)
        av_push((AV *)SvRV(*events), newSVpvs("destroy"));
    sv_inc(get_sv("Local::Provider::DESTROYED", GV_ADD));
    free(context);
}

/* table($flags, $struct_size, $abi_version, $missing): a table's bytes, cut to its size. */
XS_INTERNAL(table)
{
    dXSARGS;
    les_consumer_ops_v1_t table = { SvUV(ST(2)), SvUV(ST(1)), "probe", SvUV(ST(0)), create, message, event, destroy, flush, input };
    const char *missing = SvPV_nolen(ST(3));
    PERL_UNUSED_VAR(items);
#define LEAVE_OUT(field) if (strEQ(missing, #field)) table.field = NULL
    LEAVE_OUT(name);
    LEAVE_OUT(create);
    LEAVE_OUT(message);
    LEAVE_OUT(event);
    LEAVE_OUT(destroy);
    LEAVE_OUT(flush);
    LEAVE_OUT(input);
    ST(0) = sv_2mortal(newSVpvn((const char *)&table, table.struct_size));
    XSRETURN(1);
}

/* host($id, $function) */
XS_INTERNAL(host)
{
    dXSARGS;
    Context context = *INT2PTR(Context *, SvUV(ST(0)));
    const char *name = SvPV_nolen(ST(1));
    IV answer = context.host->struct_size;
    PERL_UNUSED_VAR(items);
    if (strEQ(name, "resume"))
        answer = context.host->resume(aTHX_ context.host_context);
    else if (strEQ(name, "pause"))
        answer = context.host->pause(aTHX_ context.host_context);
    else if (strEQ(name, "is_closed"))
        answer = context.host->is_closed(aTHX_ context.host_context);
    else if (strEQ(name, "retain"))
        answer = context.host->retain(aTHX_ context.host_context);
    else if (strEQ(name, "release"))
        context.host->release(aTHX_ context.host_context);
    XSRETURN_IV(answer);
}

XS_EXTERNAL(boot_provider)
{
    dXSARGS;
    PERL_UNUSED_VAR(items);
    newXS("Local::Provider::table", table, __FILE__);
    newXS("Local::Provider::host", host, __FILE__);
    XSRETURN_EMPTY;
}
