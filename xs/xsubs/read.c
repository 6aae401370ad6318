/* The reads of a pull object as the operand of `await`. Every other use goes to _Stream/Operations.pm. */

#define LONGEST_TIMEOUT 2147483647

/* False for arguments that are unusual or wrong. `arguments` follow the object. */
static inline bool parse_read(pTHX_ LeRead *read, SV **arguments, SSize_t count)
{
    if (read->kind == LE_READ_KIND_UNTIL) {
        if (count == 0 || (read->delimiter = bytes_of(aTHX_ arguments[0])).length == 0)
            return false;
        arguments++, count--;
    } else if (read->kind == LE_READ_KIND_EXACTLY) {
        UV number = 0;
        if (count > 0 && SvPOK(arguments[0])) {
            if (!isDIGIT(*SvPVX(arguments[0])) || !isDIGIT(SvEND(arguments[0])[-1])
                || grok_number(SvPVX(arguments[0]), SvCUR(arguments[0]), &number) != IS_NUMBER_IN_UV)
                return false;
        } else if (count > 0 && SvIOK_notUV(arguments[0]) && SvIVX(arguments[0]) >= 0) {
            number = SvIVX(arguments[0]);
        } else {
            return false;
        }
        read->count = number;
        arguments++, count--;
    }
    if (count != 2 || !IS_KEY(arguments[0], "timeout"))
        return count == 0;
    read->timeout = number_of(aTHX_ arguments[1]);
    return read->timeout >= 0 && read->timeout <= LONGEST_TIMEOUT;
}

static inline Object *new_read(pTHX_ Runtime *runtime, SV **reference)
{
    Object *read = new_object(aTHX_ runtime, newSV_type(SVt_PVMG), TYPE_READ);
    *reference = sv_2mortal(newRV_noinc(referent_of(read)));
    return read;
}

/* What the method returns, or NULL if that has to be a Future. */
static inline SV *await_read(pTHX_ CV *cv, Object *stream, const LeRead *wanted)
{
    Runtime *runtime = runtime_of(stream);
    LeBytes bytes = { 0 };
    LeHandle handle = 0;
    SV *result;
    LeStatus status = le_read_now(runtime->core, handle_of(stream), wanted, &bytes);
    SV *item = bytes.start ? newSVpvn_flags((const char *)bytes.start, bytes.length, SVs_TEMP) : NULL;
    if (UNLIKELY(status))
        complete(aTHX_ cv, runtime, stream, status);
    if (item) {
        if (UNLIKELY(is_tainting(aTHX)))
            taint_strings(aTHX_ item);
        if (skip_await())
            return item;
        Object *read = new_read(aTHX_ runtime, &result);
        flags_of(read) |= IS_DONE;
        read->data = SvREFCNT_inc_simple_NN(item);
        bless_object(aTHX_ read, 0, library_class(aTHX_ runtime, CLASS_READ));
        return result;
    }
    if (UNLIKELY(status) || !is_in_our_async_sub(aTHX))
        return NULL;
    Object *read = new_read(aTHX_ runtime, &result);
    status = le_read_later(runtime->core, owner_of(read), handle_of(stream), wanted, &handle);
    if (LIKELY(!(status & LE_FAILED)))
        bless_object(aTHX_ read, handle, library_class(aTHX_ runtime, CLASS_READ));
    complete(aTHX_ cv, runtime, stream, status);
    return result;
}

static const char *const read_in_perl[] = {
    [LE_READ_KIND_RECV] = "Linux::Event::_Stream::Operations::recv",
    [LE_READ_KIND_LINE] = "Linux::Event::_Stream::Operations::read_line",
    [LE_READ_KIND_UNTIL] = "Linux::Event::_Stream::Operations::read_until",
    [LE_READ_KIND_EXACTLY] = "Linux::Event::_Stream::Operations::read_exactly",
};
