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

MODULE = Linux::Event    PACKAGE = Linux::Event::_Operation::Future

void
_mark_async(SV *self)
  CODE:
    sv_magicext(SvRV(self), sv_2mortal(newSVuv(0)), PERL_MAGIC_ext, &async_future_magic, NULL, 0);
    shorten_await_methods();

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
