/* The PSGI environment of a request. */

/* The slots of the array that a server's request handler keeps. Keys are shared strings, whose hashes
 * Perl works out once. */
enum {
    SERVER_APP,
    SERVER_CONTEXT,   /* for the library's Perl subs */
    SERVER_CONSTANTS, /* keys and values in turn */
    SERVER_NAMES,     /* the keys of the latest request's variables */
    SERVER_NO_INPUT,
    SERVER_SPARE,     /* this and the next are for xs/fast/ */
    SERVER_SPARE_VALUES,
    KEY_INPUT,
    KEY_LOOP,
    KEY_CONNECTION,
    KEY_IO,
    KEY_HANDLERS,
    KEY_HARAKIRI,
    SERVER_SLOTS
};

static SV *shared_string(pTHX_ LeBytes bytes)
{
    return newSVpvn_share((const char *)bytes.start, bytes.length, 0);
}

static inline SV *value_in(pTHX_ HV *environment, SV *key)
{
    HE *entry = hv_fetch_ent(environment, key, 0, 0);
    return entry ? HeVAL(entry) : NULL;
}

static inline SV *store_in(pTHX_ HV *environment, SV *key, SV *value)
{
    (void)hv_store_ent(environment, key, value, 0);
    return value;
}

/* psgix.io becomes a handle when it is first read. mg_obj refers to the connection, and mg_private says
 * that the scalar has its value. */
static int get_io(pTHX_ SV *io, MAGIC *magic)
{
    if (!magic->mg_private) {
        magic->mg_private = true;
        sv_setsv_nomg(io, call_perl(aTHX_ LIBRARY_SUB("_Web::Connection::lend"), 0, magic->mg_obj, NULL));
    }
    return 0;
}

static int set_io(pTHX_ SV *io, MAGIC *magic)
{
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(io);
    magic->mg_private = true;
    return 0;
}

static const MGVTBL io_magic = { .svt_get = get_io, .svt_set = set_io };

static inline bool is_named(const SV *key, LeBytes name)
{
    return SvCUR(key) == name.length && memEQ(SvPVX_const(key), name.start, name.length);
}

static void add_variables(pTHX_ SV **server, HV *environment, const LeRequest *request, size_t first)
{
    AV *names = (AV *)server[SERVER_NAMES];
    for (size_t index = first; index < request->count; index++) {
        const LeVariable *variable = &request->variables[index];
        if (index >= av_count(names) || !is_named(AvARRAY(names)[index], variable->name))
            av_store(names, index, shared_string(aTHX_ variable->name));
        SV *value = newSVpvn((const char *)variable->value.start, variable->value.length);
        if (UNLIKELY(is_tainting(aTHX)))
            taint_strings(aTHX_ value);
        store_in(aTHX_ environment, AvARRAY(names)[index], value);
    }
    av_fill(names, request->count - 1);
}

static HV *new_environment(pTHX_ SV **server, const LeRequest *request, Object *connection)
{
    HV *environment = newHV();
    AV *constants = (AV *)server[SERVER_CONSTANTS];
    hv_ksplit(environment, 64);
    for (size_t index = 0; index < av_count(constants); index += 2)
        store_in(aTHX_ environment, AvARRAY(constants)[index], newSVsv(AvARRAY(constants)[index + 1]));
    store_in(aTHX_ environment, server[KEY_LOOP], newRV_inc(referent_of(INT2PTR(Object *, request->event_loop))));
    store_in(aTHX_ environment, server[KEY_HANDLERS], newRV_noinc((SV *)newAV()));
    SV *reference = store_in(aTHX_ environment, server[KEY_CONNECTION], newRV_inc(referent_of(connection)));
    sv_magicext(store_in(aTHX_ environment, server[KEY_IO], newSV(0)), reference, PERL_MAGIC_ext, &io_magic, NULL, 0);
    add_variables(aTHX_ server, environment, request, 0);
    return environment;
}
