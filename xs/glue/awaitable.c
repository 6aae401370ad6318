/* The methods that `await` calls at every suspension: on a read, and on the Future of its async sub. They
 * leave nothing on the save stack, and work without their CV. */

/* On the Future of an async sub. The scalar has the handle of the read that the sub waits for, or 0, and
 * mg_private says that the Future is cancelled. */
static const MGVTBL async_future_magic;

static inline MAGIC *async_future_of(pTHX_ SV *future)
{
    return sv_isobject(future) ? mg_findext(SvRV(future), PERL_MAGIC_ext, &async_future_magic) : NULL;
}

XS_INTERNAL(read_is_ready)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 1, 1);
    ST(0) = boolSV(flags_of(object_of(aTHX_ cv, ST(0), TYPE_READ)) & (IS_DONE | IS_FAILED));
    XSRETURN(1);
}

XS_INTERNAL(read_get)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 1, 1);
    Object *read = object_of(aTHX_ cv, ST(0), TYPE_READ);
    ST(0) = read->data ? sv_2mortal(take_value(&read->data)) : &PL_sv_undef;
    if (UNLIKELY(flags_of(read) & IS_FAILED))
        croak_sv(ST(0));
    XSRETURN(1);
}

XS_INTERNAL(read_on_ready)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 2, 2);
    Object *read = object_of(aTHX_ cv, ST(0), TYPE_READ);
    replace_value(aTHX_ callbacks_of(read), SvREFCNT_inc(code_of(ST(1))));
    XSRETURN_EMPTY;
}

XS_INTERNAL(future_is_cancelled)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 1, 1);
    MAGIC *magic = async_future_of(aTHX_ ST(0));
    if (LIKELY(magic != NULL))
        note_our_async_sub(aTHX);
    /* Cancelling resumes a sub that waits for a Future, before _stop_async has run. */
    bool is_known = magic && (magic->mg_private || SvUVX(magic->mg_obj));
    SV *result = is_known ? boolSV(magic->mg_private) : call_perl(aTHX_ METHOD("is_cancelled"), ST(0), NULL);
    ST(0) = result;
    XSRETURN(1);
}

XS_INTERNAL(future_chain_cancel)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 2, 2);
    MAGIC *magic = async_future_of(aTHX_ ST(0));
    Object *read = object_if(ST(1), TYPE_READ);
    if (LIKELY(magic != NULL))
        sv_setuv(magic->mg_obj, read ? handle_of(read) : 0);
    if (UNLIKELY(!magic || !read))
        call_perl(aTHX_ LIBRARY_SUB("_Operation::Future::_chain_cancel"), 0, ST(0), ST(1), NULL);
    else if (UNLIKELY(magic->mg_private))
        complete(aTHX_ cv, runtime_of(read), NULL, le_cancel(runtime_of(read)->core, handle_of(read)));
    XSRETURN_EMPTY;
}

static void define_awaitable_methods(pTHX)
{
    newXS("Linux::Event::_Operation::Read::AWAIT_IS_READY", read_is_ready, __FILE__);
    newXS("Linux::Event::_Operation::Read::AWAIT_GET", read_get, __FILE__);
    newXS("Linux::Event::_Operation::Read::AWAIT_WAIT", read_get, __FILE__);
    newXS("Linux::Event::_Operation::Read::AWAIT_ON_READY", read_on_ready, __FILE__);
    newXS("Linux::Event::_Operation::Future::AWAIT_IS_CANCELLED", future_is_cancelled, __FILE__);
    newXS("Linux::Event::_Operation::Future::AWAIT_CHAIN_CANCEL", future_chain_cancel, __FILE__);
}
