/* Making a Stream with no Perl code in between: by `new`, by `connect`, or for a Listener. */

/* A class or a recipe is an object that stands as the model for its Streams. They share its table of
 * callbacks and its `data`, and take its flag for an overridden `write`. */
static inline Object *new_stream_like(pTHX_ Object *model, SV **reference)
{
    Object *stream = new_object(aTHX_ runtime_of(model), (SV *)newHV(), TYPE_STREAM | (flags_of(model) & HAS_OVERRIDE));
    *reference = sv_2mortal(newRV_noinc(referent_of(stream)));
    *callbacks_of(stream) = SvREFCNT_inc(*callbacks_of(model));
    stream->data = SvREFCNT_inc(model->data);
    return stream;
}

/* Undef if there is no such field. */
#define FIELD(model, name) field_of(aTHX_ model, STR_WITH_LEN(name))

static inline SV *field_of(pTHX_ Object *model, const char *name, I32 length)
{
    SV **field = hv_fetch((HV *)referent_of(model), name, length, FALSE);
    return field ? *field : &PL_sv_undef;
}

static void accept_directly(pTHX_ Object *listener, Object *recipe)
{
    Runtime *runtime = runtime_of(listener);
    SV *reference;
    Object *stream = new_stream_like(aTHX_ recipe, &reference), *tls = object_if(FIELD(recipe, "tls"), TYPE_OTHER);
    Object *session = tls ? new_object(aTHX_ runtime, sv_2mortal(newSV_type(SVt_PVMG)), TYPE_OTHER) : NULL;
    LeArrival arrival = { .listener = handle_of(listener),
                          .policy = handle_of(recipe),
                          .tls = tls ? handle_of(tls) : 0,
                          .stream_owner = owner_of(stream),
                          .session_owner = owner_of(session) };
    LeStatus status = le_accept(runtime->core, &arrival);
    if (arrival.session) {
        bless_object(aTHX_ session, arrival.session, library_class(aTHX_ runtime, CLASS_TLS));
        (void)hv_stores(private_hash_of(aTHX_ stream), "transport", newRV_inc(referent_of(session)));
    }
    if (arrival.stream)
        bless_object(aTHX_ stream, arrival.stream, gv_stashsv(FIELD(recipe, "name"), GV_ADD));
    complete(aTHX_ NULL, runtime, NULL, status);
    FREETMPS;
}

/* NULL until _Stream/Class.pm has examined the class, and for one whose objects need Perl code. */
static inline Object *direct_class(pTHX_ Runtime *runtime, SV *name)
{
    HE *entry = SvPOK(name) ? hv_fetch_ent(runtime->direct_stream_classes, name, 0, 0) : NULL;
    return entry ? object_if(HeVAL(entry), TYPE_OTHER) : NULL;
}

/* At the first of these, the Stream gets a table of its own. The class's entries are shared, not copied. */
static void give_callback(pTHX_ Object *stream, Object *class, SV *name, SV *code)
{
    AV *shared = (AV *)*callbacks_of(class);
    size_t callback = 0;
    while (strNE(le_callback_name(callback), SvPVX_const(name)))
        callback++;
    if (*callbacks_of(stream) == (SV *)shared) {
        AV *own = newAV_alloc_xz(av_count(shared));
        for (Size_t slot = 0; slot < av_count(shared); slot++) {
            if (AvARRAY(shared)[slot])
                av_store(own, slot, SvREFCNT_inc_simple_NN(AvARRAY(shared)[slot]));
        }
        replace_value(aTHX_ callbacks_of(stream), (SV *)own);
    }
    av_store((AV *)*callbacks_of(stream), FIRST_CALLBACK_SLOT + callback, newRV_inc(code));
}

/* The options that XS itself acts on. */
typedef struct {
    SV *loop, *data, *fh;
} KeptOptions;

/* False if Perl code has to run: an overridden `add`, or whatever empties the handle's buffers. */
static inline bool find_kept_options(pTHX_ KeptOptions *kept, SV **arguments, SSize_t count)
{
    for (SSize_t index = 1; index < count; index += 2) {
        if (IS_KEY(arguments[index], "loop"))
            kept->loop = arguments[index + 1];
        else if (IS_KEY(arguments[index], "data"))
            kept->data = arguments[index + 1];
        else if (IS_KEY(arguments[index], "fh"))
            kept->fh = arguments[index + 1];
    }
    Object *loop = kept->loop ? object_if(kept->loop, TYPE_LOOP) : NULL;
    IO *io = kept->fh && SvROK(kept->fh) ? io_of(aTHX_ SvRV(kept->fh)) : NULL;
    return !(loop && has_override(loop)) && (!kept->fh || (io && !is_indirect(aTHX_ io) && is_unbuffered_now(aTHX_ io)));
}

/* The arguments are the class's name and pairs. Returns a mortal reference, or NULL if nothing was done. */
static SV *construct_directly(pTHX_ CV *cv, LeCall call, SV **arguments, SSize_t count)
{
    Runtime *runtime = current_runtime(aTHX);
    Object *class = count % 2 ? direct_class(aTHX_ runtime, arguments[0]) : NULL;
    KeptOptions kept = { 0 };
    Nodes nodes;
    if (!class || !find_kept_options(aTHX_ &kept, arguments, count))
        return NULL;
    start_nodes(&nodes, false);
    add_arguments(aTHX_ &nodes, arguments, count, 1);
    if (nodes.needs_copy)
        return NULL;
    nodes.start[1] = (LeValue){ LE_KIND_OBJECT, handle_of(class), 0 }; /* in place of its name */

    SV *reference, *loop = kept.loop && SvOK(kept.loop) ? sv_mortalcopy_flags(kept.loop, SV_NOSTEAL) : NULL;
    Object *stream = new_stream_like(aTHX_ class, &reference);
    LeHandle handle = 0;
    LeStatus status = le_call(runtime->core, call, owner_of(stream), &handle, nodes.start, nodes.count);
    if (handle) {
        bless_object(aTHX_ stream, handle, gv_stashsv(arguments[0], GV_ADD));
        for (SSize_t index = 1; index < count; index += 2) {
            if (code_of(arguments[index + 1]) && SvPOK(arguments[index]) && strnEQ(SvPVX_const(arguments[index]), "on_", 3))
                give_callback(aTHX_ stream, class, arguments[index], code_of(arguments[index + 1]));
        }
        stream->data = kept.data && SvOK(kept.data) ? newSVsv_nomg(kept.data) : NULL;
        if (kept.fh)
            pin(aTHX_ cv, stream, kept.fh, true);
    }
    if (UNLIKELY(status)) {
        for (SSize_t index = 0; index < count; index++)
            sv_2mortal(SvREFCNT_inc_simple_NN(arguments[index])); /* a destructor may run */
        complete(aTHX_ cv, runtime, NULL, status);
    }
    if (handle && loop)
        call_core(aTHX_ cv, stream, CALL_NAME("stream_setup.attach_or_discard"), &loop, 1);
    else if (handle && GIMME_V == G_VOID)
        call_perl(aTHX_ LIBRARY_SUB("_Core::Refusal::warn_of_discarded"), 0, reference, cv_name(cv, NULL, CV_NAME_NOTQUAL), NULL);
    return handle ? reference : NULL;
}
