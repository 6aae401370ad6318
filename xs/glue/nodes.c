/* Perl values as the nodes that the core reads. They may be a program's own, unchecked.
 *
 * The nodes point into the scalars, so no Perl code may run while they are made. A value with magic or
 * overloading therefore stops the work, which starts again on a plain copy. */

/* No option nests deeper. What lies below, perhaps a cycle, counts as a bare reference. */
#define MAX_OPTION_DEPTH 5

typedef struct {
    LeValue *start;
    size_t count, capacity;
    bool is_copy, needs_copy;
    LeValue first[40];
} Nodes;

static inline void start_nodes(Nodes *nodes, bool is_copy)
{
    nodes->start = nodes->first;
    nodes->count = 0;
    nodes->capacity = C_ARRAY_LENGTH(nodes->first);
    nodes->is_copy = is_copy;
    nodes->needs_copy = false;
}

static void __attribute__((noinline)) grow_nodes(pTHX_ Nodes *nodes)
{
    LeValue *grown = (LeValue *)SvPVX(sv_2mortal(newSV((nodes->capacity *= 4) * sizeof *grown)));
    Copy(nodes->start, grown, nodes->count, LeValue);
    nodes->start = grown;
}

/* Returns its index. */
static inline size_t add_node(pTHX_ Nodes *nodes, LeKind kind, uint64_t bits, size_t length)
{
    if (UNLIKELY(nodes->count == nodes->capacity))
        grow_nodes(aTHX_ nodes);
    nodes->start[nodes->count] = (LeValue){ kind, bits, length };
    return nodes->count++;
}

static inline void end_branch(Nodes *nodes, size_t branch)
{
    nodes->start[branch].bits = nodes->count - branch - 1;
}

static void add_value(pTHX_ Nodes *nodes, SV *value, int depth);

/* Whatever the option `data` refers to is the program's alone. */
static inline void add_pair(pTHX_ Nodes *nodes, SV *key, SV *value, int depth)
{
    add_value(aTHX_ nodes, key, depth);
    if (SvROK(value) && depth == 1 && IS_KEY(key, "data"))
        add_node(aTHX_ nodes, LE_KIND_REFERENCE, 0, 0);
    else
        add_value(aTHX_ nodes, value, depth);
}

static void add_array(pTHX_ Nodes *nodes, LeKind kind, AV *array, int depth)
{
    size_t branch = add_node(aTHX_ nodes, kind, 0, av_count(array));
    for (Size_t index = 0; index < av_count(array); index++) {
        SV **item = av_fetch(array, index, FALSE);
        add_value(aTHX_ nodes, item ? *item : &PL_sv_undef, depth + 1);
    }
    end_branch(nodes, branch);
}

/* A hash that contains itself would restart its own iterator, so the entries are listed first. */
static void add_hash(pTHX_ Nodes *nodes, HV *hash, int depth)
{
    HE **entries = (HE **)SvPVX(sv_2mortal(newSV((hv_iterinit(hash) + 1) * sizeof *entries)));
    size_t count = 0;
    while ((entries[count] = hv_iternext(hash)))
        count++;
    size_t branch = add_node(aTHX_ nodes, LE_KIND_RECORD, 0, count);
    for (size_t index = 0; index < count; index++)
        add_pair(aTHX_ nodes, hv_iterkeysv(entries[index]), HeVAL(entries[index]), depth + 1);
    end_branch(nodes, branch);
}

/* A listening IO::Socket::SSL is not tied. */
static void add_filehandle(pTHX_ Nodes *nodes, SV *handle, IO *io)
{
    bool is_tls = sv_isobject(handle) && sv_derived_from(handle, "IO::Socket::SSL");
    if (is_tls || is_indirect(aTHX_ io))
        add_node(aTHX_ nodes, LE_KIND_INDIRECT_FILE, 0, 0);
    else
        add_node(aTHX_ nodes, fd_of(aTHX_ io) < 0 ? LE_KIND_REFERENCE : LE_KIND_FILE, fd_of(aTHX_ io), 0);
}

static void add_reference(pTHX_ Nodes *nodes, SV *reference, int depth)
{
    SV *referent = SvRV(reference);
    Object *object = object_if(reference, TYPE_ANY);
    bool is_container = SvTYPE(referent) == SVt_PVAV || SvTYPE(referent) == SVt_PVHV;
    bool is_plain = is_container && !sv_isobject(reference) && depth < MAX_OPTION_DEPTH;
    bool is_overloaded = !object && SvAMAGIC(reference) && Gv_AMupdate(SvSTASH(referent), FALSE) > 0;
    if (object)
        add_node(aTHX_ nodes, LE_KIND_OBJECT, handle_of(object), 0);
    else if (SvTYPE(referent) == SVt_PVCV)
        add_node(aTHX_ nodes, LE_KIND_CODE, 0, 0);
    else if (!nodes->is_copy && (is_overloaded || (is_plain && SvMAGICAL(referent))))
        nodes->needs_copy = true;
    else if (is_plain && SvTYPE(referent) == SVt_PVAV)
        add_array(aTHX_ nodes, LE_KIND_LIST, (AV *)referent, depth);
    else if (is_plain)
        add_hash(aTHX_ nodes, (HV *)referent, depth);
    else if (nodes->is_copy && sv_isa(reference, "Linux::Event::_Core::Overloaded"))
        add_array(aTHX_ nodes, LE_KIND_OVERLOADED, (AV *)referent, depth);
    else if (isGV_with_GP(referent) || SvTYPE(referent) == SVt_PVIO)
        add_filehandle(aTHX_ nodes, reference, any_io_of(aTHX_ referent));
    else
        add_node(aTHX_ nodes, LE_KIND_REFERENCE, 0, 0);
}

/* The only magic that a copy can have is taint. */
static void add_value(pTHX_ Nodes *nodes, SV *value, int depth)
{
    if (UNLIKELY(has_get_magic(value)) && !nodes->is_copy) {
        nodes->needs_copy = true;
    } else if (SvPOK(value)) {
        LeKind kind = !SvCUR(value) && SvNIOK(value) ? LE_KIND_FALSE : SvUTF8(value) ? LE_KIND_TEXT : LE_KIND_BYTES;
        add_node(aTHX_ nodes, kind, PTR2UV(SvPVX_const(value)), SvCUR(value));
    } else if (SvROK(value)) {
        add_reference(aTHX_ nodes, value, depth);
    } else if (SvIOK(value)) {
        add_node(aTHX_ nodes, SvUOK(value) ? LE_KIND_UNSIGNED : LE_KIND_INTEGER, SvUVX(value), 0);
    } else if (SvNOK(value)) {
        union { double number; uint64_t bits; } both = { SvNVX(value) };
        add_node(aTHX_ nodes, LE_KIND_NUMBER, both.bits, 0);
    } else if (isGV_with_GP(value)) {
        add_filehandle(aTHX_ nodes, value, any_io_of(aTHX_ value));
    } else {
        add_node(aTHX_ nodes, SvOK(value) ? LE_KIND_REFERENCE : LE_KIND_NOTHING, 0, 0);
    }
}

/* The arguments of a call. Those from `first_key` on are pairs, and make one record. */
static void add_arguments(pTHX_ Nodes *nodes, SV **arguments, size_t count, size_t first_key)
{
    size_t list = add_node(aTHX_ nodes, LE_KIND_LIST, 0, 0), index = 0;
    for (; index < count && index < first_key; index++)
        add_value(aTHX_ nodes, arguments[index], 0);
    if (first_key <= count) {
        size_t record = add_node(aTHX_ nodes, LE_KIND_RECORD, 0, (count - index) / 2);
        for (; index + 1 < count; index += 2)
            add_pair(aTHX_ nodes, arguments[index], arguments[index + 1], 1);
        end_branch(nodes, record);
    }
    end_branch(nodes, list);
}

#define NO_PAIRS ((size_t)-1)

/* May run Perl code, but only before the nodes that it leaves are made. */
static void make_nodes(pTHX_ Nodes *nodes, SV **arguments, size_t count, size_t first_key)
{
    start_nodes(nodes, false);
    add_arguments(aTHX_ nodes, arguments, count, first_key);
    if (LIKELY(!nodes->needs_copy))
        return;
    AV *originals = (AV *)sv_2mortal((SV *)newAV());
    for (size_t index = 0; index < count; index++)
        av_push(originals, SvREFCNT_inc(arguments[index]));
    SV *copies = call_perl(aTHX_ LIBRARY_SUB("_Core::Native::plain_copy"), 0, sv_2mortal(newRV_inc((SV *)originals)),
                           sv_2mortal(newSViv(-1)), sv_2mortal(newSViv(MAX_OPTION_DEPTH)), NULL);
    start_nodes(nodes, true);
    add_arguments(aTHX_ nodes, AvARRAY((AV *)SvRV(copies)), count, first_key);
}
