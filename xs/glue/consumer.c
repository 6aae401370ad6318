/* Native consumers: the provider's contexts, and the host's table. The core says which call is due. */

/* The host context. It belongs to a scalar, whose last count runs `destroy`: the object has one count,
 * and so has each retain and each call in progress. */
typedef struct {
    const les_consumer_ops_v1_t *operations;
    void *context;
    SV *holder, *provider;
    SV *stream; /* weak while the object holds the consumer, unless the provider kept it */
    unsigned retains;
    bool is_retired;
} Consumer;

static int free_consumer(pTHX_ SV *holder, MAGIC *magic)
{
    Consumer *consumer = (Consumer *)magic->mg_ptr;
    PERL_UNUSED_ARG(holder);
    consumer->is_retired = true;
    /* In Perl's final sweep, whatever the context refers to may be gone. */
    if (!is_final_sweep(aTHX)) {
        if (consumer->context)
            consumer->operations->destroy(aTHX_ consumer->context);
        SvREFCNT_dec(consumer->stream);
        SvREFCNT_dec(consumer->provider);
    }
    Safefree(consumer);
    return 0;
}

static const MGVTBL consumer_magic = { .svt_free = free_consumer };

static inline Consumer *consumer_in(SV *holder) { return (Consumer *)mg_findext(holder, PERL_MAGIC_ext, &consumer_magic)->mg_ptr; }

static void retire_consumer(pTHX_ Runtime *runtime, SV **slot)
{
    SV *holder = take_value(slot);
    if (!holder || is_final_sweep(aTHX))
        return;
    Consumer *consumer = consumer_in(holder);
    consumer->is_retired = true;
    if (SvWEAKREF(consumer->stream))
        sv_rvunweaken(consumer->stream);
    release_later(aTHX_ runtime, holder);
}

static void retire_consumers(pTHX_ Runtime *runtime, Extras *extras)
{
    retire_consumer(aTHX_ runtime, &extras->consumer);
    retire_consumer(aTHX_ runtime, &extras->successor);
}

/* The object, if this consumer is the one that it is using. */
static Object *host_of(const Consumer *consumer)
{
    Object *stream = consumer->is_retired ? NULL : object_if(consumer->stream, TYPE_STREAM);
    Extras *extras = stream ? stream->extras : NULL;
    return extras && extras->consumer == consumer->holder && !extras->is_creating_successor ? stream : NULL;
}

/* A provider may call in from a place where nobody frees temporaries. */
static bool call_for_bool(pTHX_ Object *stream, LeCall name)
{
    bool answer;
    ENTER;
    SAVETMPS;
    answer = SvTRUEx(call_core(aTHX_ NULL, stream, name, NULL, 0));
    FREETMPS;
    LEAVE;
    return answer;
}

static int host_resume(pTHX_ void *host_context)
{
    Consumer *consumer = host_context;
    Object *stream = host_of(consumer);
    bool is_flowing;
    if (!stream)
        return 0;
    ENTER;
    SAVEFREESV(SvREFCNT_inc(referent_of(stream)));
    call_for_bool(aTHX_ stream, CALL_NAME("consumer.resume"));
    is_flowing = call_for_bool(aTHX_ stream, CALL_NAME("consumer.end_resume"));
    LEAVE;
    return is_flowing;
}

static int host_pause(pTHX_ void *host_context)
{
    Object *stream = host_of(host_context);
    return stream && call_for_bool(aTHX_ stream, CALL_NAME("consumer.pause"));
}

static SV *host_stream(pTHX_ void *host_context)
{
    PERL_UNUSED_CONTEXT;
    return ((Consumer *)host_context)->stream;
}

static int host_is_closed(pTHX_ void *host_context)
{
    Object *stream = object_if(((Consumer *)host_context)->stream, TYPE_STREAM);
    return !stream || call_for_bool(aTHX_ stream, CALL_NAME("stream.is_closed"));
}

static int host_retain(pTHX_ void *host_context)
{
    Consumer *consumer = host_context;
    Object *stream = host_of(consumer);
    PERL_UNUSED_CONTEXT;
    if (!stream || stream->extras->is_swapping)
        return 0;
    consumer->retains++;
    SvREFCNT_inc_simple_void_NN(consumer->holder);
    return 1;
}

static void host_release(pTHX_ void *host_context)
{
    Consumer *consumer = host_context;
    Object *stream = object_if(consumer->stream, TYPE_STREAM);
    if (stream && stream->extras->is_creating_successor)
        croak("native consumer %s: release is not allowed while its replacement is created", consumer->operations->name);
    if (consumer->retains == 0)
        croak("native consumer %s: unbalanced release", consumer->operations->name);
    bool is_swap_unblocked = --consumer->retains == 0 && host_of(consumer) && stream->extras->is_swapping;
    SvREFCNT_dec_NN(consumer->holder);
    if (is_swap_unblocked)
        call_for_bool(aTHX_ stream, CALL_NAME("consumer.release"));
}

static const les_consumer_host_api_v1_t host_table = {
    LES_CONSUMER_ABI_VERSION, sizeof host_table, host_resume, host_pause, host_stream, host_is_closed, host_retain, host_release,
};

/* The holder is released with the enclosing scope. */
static Consumer *new_consumer(pTHX_ Object *stream, UV address, SV *provider)
{
    Consumer *consumer;
    Newxz(consumer, 1, Consumer);
    consumer->operations = INT2PTR(const les_consumer_ops_v1_t *, address);
    consumer->provider = newSVsv(provider);
    consumer->stream = newRV_inc(referent_of(stream));
    consumer->holder = newSV(0);
    sv_magicext(consumer->holder, NULL, PERL_MAGIC_ext, &consumer_magic, (const char *)consumer, 0);
    SAVEFREESV(consumer->holder);
    return consumer;
}

static void create_context(pTHX_ Consumer *consumer)
{
    consumer->context = consumer->operations->create(aTHX_ &host_table, consumer, consumer->stream);
    if (!consumer->context)
        croak("native consumer %s failed to create context", consumer->operations->name);
    if (SvREFCNT(consumer->stream) == 1 && !consumer->is_retired)
        sv_rvweaken(consumer->stream);
}

/* Keeps the object and its context until the enclosing scope is left. NULL if there is no context. */
static Consumer *enter_provider(pTHX_ Object *stream)
{
    SV *holder = stream->extras ? stream->extras->consumer : NULL;
    if (!holder || !consumer_in(holder)->context)
        return NULL;
    SAVEFREESV(SvREFCNT_inc_simple_NN(referent_of(stream)));
    SAVEFREESV(SvREFCNT_inc_simple_NN(holder));
    return consumer_in(holder);
}

static void apply_consumer_status(pTHX_ Consumer *consumer, Object *stream, int status)
{
    const char *name = consumer->operations->name;
    if (status == LES_CONSUMER_ERROR)
        croak("native consumer %s reported an error", name);
    if (status < LES_CONSUMER_CONTINUE || status > LES_CONSUMER_ERROR)
        croak("native consumer %s returned invalid status %d", name, status);
    if (status == LES_CONSUMER_PAUSE)
        host_pause(aTHX_ consumer);
    if (status == LES_CONSUMER_CLOSE && !host_is_closed(aTHX_ consumer))
        call_perl(aTHX_ METHOD("close"), mortal_reference(aTHX_ stream), NULL);
}

/* Reads no field that lies past the table's own size. */
static HV *describe_operations(pTHX_ const les_consumer_ops_v1_t *table)
{
    HV *found = newHV();
#define HAS(field) \
    (table->struct_size >= offsetof(les_consumer_ops_v1_t, field) + sizeof table->field && table->field)
    (void)hv_stores(found, "abi_version", newSVuv(table->abi_version));
    (void)hv_stores(found, "struct_size", newSVuv(table->struct_size));
    (void)hv_stores(found, "name", newSVpv(HAS(name) ? table->name : "", 0));
    (void)hv_stores(found, "flags", newSVuv(HAS(flags) ? table->flags : 0));
    (void)hv_stores(found, "create", newSViv(HAS(create)));
    (void)hv_stores(found, "message", newSViv(HAS(message)));
    (void)hv_stores(found, "event", newSViv(HAS(event)));
    (void)hv_stores(found, "destroy", newSViv(HAS(destroy)));
    (void)hv_stores(found, "flush", newSViv(HAS(flush)));
    (void)hv_stores(found, "input", newSViv(HAS(input)));
#undef HAS
    return found;
}
