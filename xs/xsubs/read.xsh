MODULE = Linux::Event    PACKAGE = Linux::Event::_Stream::Base

void
recv(...)
  ALIAS:
    read_line = LE_READ_KIND_LINE
    read_until = LE_READ_KIND_UNTIL
    read_exactly = LE_READ_KIND_EXACTLY
  CODE:
    LeRead wanted = { .kind = ix, .timeout = -1 };
    SV *result = NULL;
    BEGIN_HOT_METHOD(1, items);
    Object *stream = object_of(aTHX_ cv, ST(0), TYPE_STREAM);
    if (is_awaited(aTHX) && parse_read(aTHX_ &wanted, &ST(1), items - 1))
        result = await_read(aTHX_ cv, stream, &wanted);
    if (result) {
        ST(0) = result;
    } else {
        ENTER;
        PUSHMARK(&ST(-1));
        call_pv(read_in_perl[ix], G_SCALAR);
        LEAVE;
    }
    XSRETURN(1);

MODULE = Linux::Event    PACKAGE = Linux::Event::_Operation::Read

void
AWAIT_IS_READY(SV *self)
  CODE:
    ST(0) = boolSV(flags_of(object_of(aTHX_ cv, self, TYPE_READ)) & (IS_DONE | IS_FAILED));
    XSRETURN(1);

void
AWAIT_GET(SV *self)
  ALIAS:
    AWAIT_WAIT = 1
  CODE:
    Object *read = object_of(aTHX_ cv, self, TYPE_READ);
    PERL_UNUSED_VAR(ix);
    ST(0) = read->data ? sv_2mortal(take_value(&read->data)) : &PL_sv_undef;
    if (UNLIKELY(flags_of(read) & IS_FAILED))
        croak_sv(ST(0));
    XSRETURN(1);

void
AWAIT_ON_READY(SV *self, CV *continuation)
  CODE:
    replace_value(aTHX_ callbacks_of(object_of(aTHX_ cv, self, TYPE_READ)), SvREFCNT_inc_simple_NN((SV *)continuation));

MODULE = Linux::Event    PACKAGE = Linux::Event::_Operation::Future

void
_mark_async(SV *self)
  CODE:
    sv_magicext(SvRV(self), sv_2mortal(newSVuv(0)), PERL_MAGIC_ext, &async_future_magic, NULL, 0);

# Its sub will not resume, and the read that it waits for ends.
void
_stop_async(SV *self)
  CODE:
    MAGIC *magic = async_future_of(aTHX_ self);
    if (magic) {
        Runtime *runtime = current_runtime(aTHX);
        magic->mg_private = true;
        complete(aTHX_ cv, runtime, NULL, le_cancel(runtime->core, SvUV(magic->mg_obj)));
    }

void
AWAIT_IS_CANCELLED(SV *self)
  CODE:
    MAGIC *magic = async_future_of(aTHX_ self);
    if (LIKELY(magic != NULL))
        note_our_async_sub(aTHX);
    /* Cancelling resumes a sub that waits for a Future, before _stop_async has run. */
    bool is_known = magic && (magic->mg_private || SvUVX(magic->mg_obj));
    SV *result = is_known ? boolSV(magic->mg_private) : call_perl(aTHX_ METHOD("is_cancelled"), self, NULL);
    ST(0) = result;
    XSRETURN(1);

void
AWAIT_CHAIN_CANCEL(SV *self, SV *awaited)
  CODE:
    MAGIC *magic = async_future_of(aTHX_ self);
    Object *read = object_if(awaited, TYPE_READ);
    if (LIKELY(magic != NULL))
        sv_setuv(magic->mg_obj, read ? handle_of(read) : 0);
    if (UNLIKELY(!magic || !read))
        call_perl(aTHX_ LIBRARY_SUB("_Operation::Future::_chain_cancel"), 0, self, awaited, NULL);
    else if (UNLIKELY(magic->mg_private))
        complete(aTHX_ cv, runtime_of(read), NULL, le_cancel(runtime_of(read)->core, handle_of(read)));
