/* A request's environment serves the next one too, unless the application has kept it or changed its keys.
 *
 * A spare environment has exactly the constants, the four entries below, and the keys in SERVER_NAMES.
 * Nothing else refers to it or to any of its values. SERVER_SPARE_VALUES has the addresses of those of the
 * names, which spares looking them up again. */

#include "reuse.h"
#include "shared_key.h"

#define environment_for(server, request, connection)         reuse_environment(aTHX_ server, request, connection)
#define recycle_environment(server, environment, connection) keep_environment(aTHX_ server, environment, connection)

/* The Loop, the connection, psgix.io and the cleanup handlers. */
enum { OWN_ENTRIES = 4 };

static inline void point_at(SV *reference, SV *referent)
{
    SvRV_set(reference, SvREFCNT_inc_simple_NN(referent));
    SvROK_on(reference);
}

static inline void set_string(pTHX_ SV *string, LeBytes bytes)
{
    if (LIKELY(SvFLAGS(string) == PLAIN_STRING && SvLEN(string) > bytes.length)) {
        overwrite_string(string, (const char *)bytes.start, bytes.length);
    } else {
        sv_setpvn(string, (const char *)bytes.start, bytes.length);
        SvUTF8_off(string);
    }
}

static inline HV *reuse_environment(pTHX_ SV **server, const LeRequest *request, Object *connection)
{
    HV *environment = (HV *)take_value(&server[SERVER_SPARE]);
    if (!environment)
        return new_environment(aTHX_ server, request, connection);
    SV **names = AvARRAY((AV *)server[SERVER_NAMES]);
    size_t name_count = av_count((AV *)server[SERVER_NAMES]), same = 0;
    SV **values = (SV **)SvPVX(server[SERVER_SPARE_VALUES]);
    for (; same < name_count && same < request->count && is_named(names[same], request->variables[same].name); same++)
        set_string(aTHX_ values[same], request->variables[same].value);
    for (size_t index = same; index < name_count; index++)
        (void)hv_delete_ent(environment, names[index], G_DISCARD, 0);
    if (same < name_count || same < request->count)
        add_variables(aTHX_ server, environment, request, same);
    point_at(fetch_shared(environment, server[KEY_LOOP]), referent_of(INT2PTR(Object *, request->event_loop)));
    point_at(fetch_shared(environment, server[KEY_CONNECTION]), referent_of(connection));
    return environment;
}

/* Whether it can be overwritten, with no effect on anything else. */
static inline bool is_own_string(const SV *value)
{
    return value && SvREFCNT(value) == 1 && SvTYPE(value) <= SVt_PVNV && !(SvFLAGS(value) & (SVf_ROK | SVf_READONLY | SVf_PROTECT));
}

static inline bool is_own_reference(const SV *value, U32 count)
{
    return value && SvREFCNT(value) == count && SvFLAGS(value) == PLAIN_REFERENCE;
}

static inline bool has_own_entries(pTHX_ SV **server, HV *environment, Object *connection)
{
    SV *io = fetch_shared(environment, server[KEY_IO]), *handlers = fetch_shared(environment, server[KEY_HANDLERS]);
    SV *reference = fetch_shared(environment, server[KEY_CONNECTION]);
    const MAGIC *magic = io && SvTYPE(io) == SVt_PVMG && SvREFCNT(io) == 1 && !SvREADONLY(io) && !SvOBJECT(io) ? SvMAGIC(io) : NULL;
    AV *list = is_own_reference(handlers, 1) ? (AV *)SvRV(handlers) : NULL;
    return magic && magic->mg_virtual == &io_magic && !magic->mg_private && !magic->mg_moremagic && magic->mg_obj == reference
        && is_own_reference(reference, 2) && SvRV(reference) == referent_of(connection)
        && list && is_untouched((SV *)list, SVt_PVAV | SVpav_REAL) && !SvMAGIC(list) && AvFILLp(list) < 0;
}

/* The caller holds one count of the environment. Runs no Perl code: what it lets go of becomes mortal. */
static inline bool keep_environment(pTHX_ SV **server, HV *environment, Object *connection)
{
    SV **names = AvARRAY((AV *)server[SERVER_NAMES]), **constants = AvARRAY((AV *)server[SERVER_CONSTANTS]);
    size_t name_count = av_count((AV *)server[SERVER_NAMES]), constant_count = av_count((AV *)server[SERVER_CONSTANTS]) / 2;
    if (server[SERVER_SPARE] || !is_untouched((SV *)environment, SVt_PVHV | SVphv_SHAREKEYS) || SvMAGIC(environment)
        || HvTOTALKEYS(environment) != name_count + constant_count + OWN_ENTRIES)
        return false;
    SV *loop = fetch_shared(environment, server[KEY_LOOP]);
    if (!is_own_reference(loop, 1) || !has_own_entries(aTHX_ server, environment, connection))
        return false;
    if (UNLIKELY(!server[SERVER_SPARE_VALUES]))
        server[SERVER_SPARE_VALUES] = newSV(LE_MAX_VARIABLES * sizeof(SV *));
    SV **values = (SV **)SvPVX(server[SERVER_SPARE_VALUES]);
    for (size_t index = 0; index < name_count; index++) {
        if (!is_own_string(values[index] = fetch_shared(environment, names[index])))
            return false;
    }
    for (SV **constant = constants; constant < constants + 2 * constant_count; constant += 2) {
        SV *value = fetch_shared(environment, constant[0]), *original = constant[1];
        if (!value)
            return false;
        if (LIKELY(is_untouched(value, SvFLAGS(original)) && (SvROK(value) ? SvRV(value) == SvRV(original) : SvIVX(value) == SvIVX(original))))
            continue;
        sv_2mortal(SvREFCNT_inc_simple_NN(value));
        store_in(aTHX_ environment, constant[0], newSVsv(original));
    }
    sv_unref_flags(loop, 0);
    sv_unref_flags(fetch_shared(environment, server[KEY_CONNECTION]), 0);
    server[SERVER_SPARE] = SvREFCNT_inc_simple_NN((SV *)environment);
    return true;
}
