/* Perl values to the core's, and back. */

static void copy_arguments(pTHX_ SSize_t ax, SSize_t items)
{
    for (SSize_t index = 0; index < items; index++)
        ST(index) = has_get_magic(ST(index)) ? sv_2mortal(SvREFCNT_inc(ST(index)))
                                          : sv_mortalcopy_flags(ST(index), SV_NOSTEAL);
    for (SSize_t index = 0; index < items; index++) {
        SV *copy = has_get_magic(ST(index)) ? sv_mortalcopy(ST(index)) : ST(index);
        ST(index) = copy;
    }
}

/* Fetches each magical argument once. A fetch runs Perl code, which could free or change the others. */
static inline void fetch_arguments(pTHX_ SSize_t ax, SSize_t items)
{
    U32 any = 0;
    for (SSize_t index = 0; index < items; index++)
        any |= has_get_magic(ST(index));
    if (UNLIKELY(any))
        copy_arguments(aTHX_ ax, items);
}

/* NaN for anything that is not a number. */
static inline NV number_of(pTHX_ SV *value)
{
    if (SvNOK(value))
        return SvNVX(value);
    if (SvIOK_notUV(value))
        return SvIVX(value);
    return !SvROK(value) && SvOK(value) && looks_like_number(value) ? SvNV_nomg(value) : NAN;
}

/* NULL for anything that is not a reference to a sub. */
static inline SV *code_of(SV *value)
{
    return SvROK(value) && SvTYPE(SvRV(value)) == SVt_PVCV ? SvRV(value) : NULL;
}

/* No bytes for undef, a reference, or a character above 255. The scalar stays as it is. */
static inline LeBytes bytes_of(pTHX_ SV *value)
{
    STRLEN length = 0;
    const char *start = NULL;
    if (LIKELY(SvPOK(value) && !SvUTF8(value)))
        return (LeBytes){ (const uint8_t *)SvPVX_const(value), SvCUR(value) };
    if (SvOK(value) && !SvROK(value)) {
        SV *copy = sv_mortalcopy_flags(value, SV_NOSTEAL);
        (void)SvPV_force_nomg_nolen(copy);
        if (sv_utf8_downgrade_nomg(copy, TRUE))
            start = SvPV_nomg_const(copy, length);
    }
    return (LeBytes){ (const uint8_t *)start, length };
}

#define IS_KEY(key, literal) (SvPOK(key) && memEQs(SvPVX_const(key), SvCUR(key), literal))

static SV *read_value(pTHX_ Runtime *runtime, const LeValue **cursor);

static SV *read_string(pTHX_ const LeValue *node)
{
    return newSVpvn_flags(INT2PTR(const char *, node->bits), node->length, node->kind == LE_KIND_TEXT ? SVf_UTF8 : 0);
}

static SV *read_list(pTHX_ Runtime *runtime, const LeValue **cursor, size_t length)
{
    AV *list = newAV();
    av_extend(list, length);
    while (length-- > 0)
        av_push(list, read_value(aTHX_ runtime, cursor));
    return newRV_noinc((SV *)list);
}

static SV *read_record(pTHX_ Runtime *runtime, const LeValue **cursor, size_t length)
{
    HV *record = newHV();
    while (length-- > 0) {
        const LeValue *name = (*cursor)++;
        (void)hv_store(record, INT2PTR(const char *, name->bits), name->length, read_value(aTHX_ runtime, cursor), 0);
    }
    return newRV_noinc((SV *)record);
}

static SV *new_address(pTHX_ Runtime *runtime, const char *start, size_t length)
{
    HV *address = newHV();
    (void)hv_store_ent(address, runtime->sockaddr_key, newSVpvn(start, length), 0);
    return sv_bless(newRV_noinc((SV *)address), library_class(aTHX_ runtime, CLASS_ADDRESS));
}

/* Runs no Perl code, so the bytes that the core has lent stay where they are. */
static SV *read_value(pTHX_ Runtime *runtime, const LeValue **cursor)
{
    const LeValue *node = (*cursor)++;
    union { uint64_t bits; double number; } both = { node->bits };
    switch (node->kind) {
    case LE_KIND_INTEGER: return newSViv((IV)node->bits);
    case LE_KIND_UNSIGNED: return newSVuv(node->bits);
    case LE_KIND_NUMBER: return newSVnv(both.number);
    case LE_KIND_BYTES:
    case LE_KIND_TEXT: return read_string(aTHX_ node);
    case LE_KIND_ADDRESS: return new_address(aTHX_ runtime, INT2PTR(const char *, node->bits), node->length);
    case LE_KIND_OBJECT: return newRV_inc(referent_of(INT2PTR(Object *, node->bits)));
    case LE_KIND_LIST: return read_list(aTHX_ runtime, cursor, node->length);
    case LE_KIND_RECORD: return read_record(aTHX_ runtime, cursor, node->length);
    case LE_KIND_ERROR:
        return sv_bless(read_record(aTHX_ runtime, cursor, node->length), library_class(aTHX_ runtime, CLASS_ERROR));
    default: break;
    }
    return newSV(0);
}

/* For -T: marks a string, or the strings in a list or record. Objects stay as they are. */
static void __attribute__((noinline, cold)) taint_strings(pTHX_ SV *value)
{
    SV *plain = SvROK(value) && !sv_isobject(value) ? SvRV(value) : NULL;
    if (SvPOK(value)) {
        SvTAINTED_on(value);
    } else if (plain && SvTYPE(plain) == SVt_PVAV) {
        for (Size_t index = 0; index < av_count((AV *)plain); index++)
            taint_strings(aTHX_ AvARRAY((AV *)plain)[index]);
    } else if (plain && SvTYPE(plain) == SVt_PVHV) {
        hv_iterinit((HV *)plain);
        for (HE *entry; (entry = hv_iternext((HV *)plain));)
            taint_strings(aTHX_ HeVAL(entry));
    }
}

static SV *mortal_reply(pTHX_ Runtime *runtime)
{
    const LeValue *cursor = runtime->output->reply;
    return sv_2mortal(read_value(aTHX_ runtime, &cursor));
}
