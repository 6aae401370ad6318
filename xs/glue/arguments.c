/* The arguments of a callback. */

/* A shorter read is copied, which costs less than replacing the read buffer. */
#define SHORTEST_UNCOPIED_READ 4096

/* Perl can share a buffer by copy-on-write if it has a byte for the NUL, and one for a count. */
#define SHAREABLE_EXCESS 2

/* The core may read raw input straight into this scalar. */
static void __attribute__((noinline)) allocate_read_buffer(pTHX_ Runtime *runtime)
{
    runtime->read_scalar = newSV(LE_READ_BUFFER_SIZE + SHAREABLE_EXCESS);
    runtime->read_buffer = (uint8_t *)SvPVX(runtime->read_scalar);
}

/* Trimmed to fit, since Perl copies a string that has space to spare, where it would otherwise share it. */
static SV *__attribute__((noinline)) take_read_buffer(pTHX_ Runtime *runtime, size_t length)
{
    SV *bytes = take_value(&runtime->read_scalar);
    runtime->read_buffer = NULL;
    SvPV_renew(bytes, length + SHAREABLE_EXCESS);
    SvCUR_set(bytes, length);
    *SvEND(bytes) = '\0';
    SvPOK_on(bytes);
    return sv_2mortal(bytes);
}

static inline bool passes_bytes(const LeStep *step)
{
    return step->action == LE_ACTION_CALL_WITH_BYTES || step->action == LE_ACTION_CALL_WITH_PACKET;
}

/* Copies all that the core has lent. A new Perl stack has space for the fixed arguments. */
static ALWAYS_INLINE void push_arguments(pTHX_ Dispatch *dispatch, Object *object)
{
    const LeStep *step = &dispatch->step;
    Runtime *runtime = dispatch->runtime;
    SV **sp = PL_stack_base;
    PUSHMARK(SP);
    if (step->action != LE_ACTION_CALL_BARE)
        PUSHs(self_argument(dispatch, object));
    if (passes_bytes(step)) {
        bool is_in_place = step->length >= SHORTEST_UNCOPIED_READ && step->bytes == runtime->read_buffer;
        PUSHs(is_in_place ? take_read_buffer(aTHX_ runtime, step->length)
                          : bytes_argument(dispatch, (const char *)step->bytes, step->length));
        if (step->action == LE_ACTION_CALL_WITH_PACKET)
            PUSHs(address_argument(dispatch, (const char *)step->address, step->address_length));
    } else if (step->action == LE_ACTION_CALL_WITH_MESSAGE) {
        PUSHs(step->content == LE_CONTENT_UTF8 ? newSVpvn_flags((const char *)step->bytes, step->length, SVf_UTF8 | SVs_TEMP)
                                               : bytes_argument(dispatch, (const char *)step->bytes, step->length));
        PUSHs(step->content == LE_CONTENT_BINARY ? &PL_sv_zero : &PL_sv_yes);
    } else if (step->action == LE_ACTION_CALL_WITH_FLAGS) {
        mPUSHi(step->readable);
        mPUSHi(step->writable);
    } else if (step->action == LE_ACTION_CALL_WITH_VALUES) {
        const LeValue *cursor = runtime->output->reply;
        if (type_of(object) == TYPE_OPERATION)
            (void)POPs;
        for (size_t count = (cursor++)->length; count > 0; count--)
            mXPUSHs(read_value(aTHX_ runtime, &cursor));
    }
    PUTBACK;
    /* Every string that the core gives a callback came from outside. */
    for (; UNLIKELY(is_tainting(aTHX)) && sp > PL_stack_base; sp--)
        taint_strings(aTHX_ *sp);
}

static ALWAYS_INLINE void release_arguments(pTHX_ Dispatch *dispatch)
{
    recycle_arguments(dispatch);
    FREETMPS;
    /* Only now, so that malloc can give the same memory again. */
    if (UNLIKELY(!dispatch->runtime->read_buffer) && passes_bytes(&dispatch->step))
        allocate_read_buffer(aTHX_ dispatch->runtime);
}
