asyncapi: 3.0.0
info:
  title: snapstream
  version: '1'
  description: Made by `python -m snapstream.wire.asyncapi`. wire.md has the rules
    and limits. Base64 text stands for MessagePack's binary type. Readers must ignore
    unknown fields.
channels:
  entities:
    address: '{prefix}.entities'
    description: Records or vectors, as JSON or MessagePack. Sending an id again updates
      it.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/Entity'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
      tombstone:
        summary: Deletes the entity.
        payload:
          type: 'null'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
  edges:
    address: '{prefix}.edges'
    description: Edges and their deletes, as JSON or MessagePack.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/Edge'
        bindings:
          kafka:
            key:
              type: string
              description: The source's id.
  verdicts:
    address: '{prefix}.verdicts'
    description: A person's word on whether two records are the same thing.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/VerdictMessage'
        bindings:
          kafka:
            key:
              type: string
              description: Any.
  resolved:
    address: '{prefix}.resolved'
    description: Each record's entity. Compacted.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/Resolved'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
      tombstone:
        summary: The record was deleted.
        payload:
          type: 'null'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
  links:
    address: '{prefix}.links'
    description: Each arrival's likeliest links. Compacted.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/EntityLinks'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
  matches:
    address: '{prefix}.matches'
    description: Each arrival's most alike known entities.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/json
        payload:
          $ref: '#/components/schemas/Matches'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
  er:
    address: '{prefix}.er'
    description: Each community's members, and the arrivals to compare with them.
      Compacted.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/msgpack
        payload:
          $ref: '#/components/schemas/ErRecord'
        bindings:
          kafka:
            key:
              type: string
              description: The community and the id; see wire.md.
      tombstone:
        summary: The entity has left this community.
        payload:
          type: 'null'
        bindings:
          kafka:
            key:
              type: string
              description: The community and the id; see wire.md.
  lp:
    address: '{prefix}.lp'
    description: Each arrival's embedding, and where its partners may live.
    parameters:
      prefix:
        default: snapstream
    messages:
      value:
        contentType: application/msgpack
        payload:
          $ref: '#/components/schemas/LpRecord'
        bindings:
          kafka:
            key:
              type: string
              description: The id.
operations:
  entities:
    action: receive
    channel:
      $ref: '#/channels/entities'
  edges:
    action: receive
    channel:
      $ref: '#/channels/edges'
  verdicts:
    action: receive
    channel:
      $ref: '#/channels/verdicts'
  resolved:
    action: send
    channel:
      $ref: '#/channels/resolved'
  links:
    action: send
    channel:
      $ref: '#/channels/links'
  matches:
    action: send
    channel:
      $ref: '#/channels/matches'
  er:
    action: send
    channel:
      $ref: '#/channels/er'
  lp:
    action: send
    channel:
      $ref: '#/channels/lp'
components:
  schemas:
    Entity:
      title: Entity
      type: object
      properties:
        features:
          anyOf:
          - type: string
            contentEncoding: base64
          - type: array
            items:
              type: number
          - $ref: '#/components/schemas/Sparse'
          - type: 'null'
          default: null
          description: Without them, the attrs are the record.
        id:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
          default: null
        attrs:
          anyOf:
          - type: object
          - type: 'null'
          default: null
        source:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        distinct:
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        space:
          anyOf:
          - type: string
          - type: 'null'
          default: null
      required: []
    Sparse:
      title: Sparse
      description: Little-endian uint32 and float32 bytes; on `entities`, either may
        be a list instead.
      type: object
      properties:
        indices:
          anyOf:
          - type: string
            contentEncoding: base64
          - type: array
            items:
              type: integer
        values:
          anyOf:
          - type: string
            contentEncoding: base64
          - type: array
            items:
              type: number
        width:
          anyOf:
          - type: integer
          - type: 'null'
          default: null
      required:
      - indices
      - values
    Edge:
      title: Edge
      type: object
      properties:
        source:
          anyOf:
          - type: string
          - type: integer
        relation:
          type: string
        target:
          anyOf:
          - type: string
          - type: integer
        deleted:
          type: boolean
          default: false
      required:
      - source
      - relation
      - target
    VerdictMessage:
      title: VerdictMessage
      type: object
      properties:
        a:
          anyOf:
          - type: string
          - type: integer
        b:
          anyOf:
          - type: string
          - type: integer
        same:
          anyOf:
          - type: boolean
          - type: 'null'
          description: None withdraws the verdict on these two. It has no default,
            so a misspelt name withdraws nothing.
      required:
      - a
      - b
      - same
    Resolved:
      title: Resolved
      type: object
      properties:
        id:
          type: string
        entity:
          type: string
        source:
          type: string
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        matches:
          type: array
          items:
            $ref: '#/components/schemas/ResolvedMatch'
          description: The record's strongest pairs within its entity, best first.
      required:
      - id
      - entity
      - source
      - origin
      - matches
    ResolvedMatch:
      title: ResolvedMatch
      type: object
      properties:
        id:
          type: string
        probability:
          type: number
        verdict:
          type: boolean
          default: false
          description: A person said so, and the probability is 1.
      required:
      - id
      - probability
    EntityLinks:
      title: EntityLinks
      type: object
      properties:
        id:
          type: string
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        links:
          type: array
          items:
            $ref: '#/components/schemas/Link'
          description: Best first.
        model:
          type: string
          default: ''
        deleted:
          type: boolean
          default: false
      required:
      - id
      - origin
      - links
    Link:
      title: Link
      type: object
      properties:
        relation:
          type: string
        inverse:
          type: boolean
          description: True where the arrival is the link's target, and its partner
            the source.
        id:
          type: string
          description: The partner's.
        score:
          type: number
          description: An estimate of the link's probability.
      required:
      - relation
      - inverse
      - id
      - score
    Matches:
      title: Matches
      description: The answer from some of an arrival's routes, or the news that it
        was deleted.
      type: object
      properties:
        id:
          type: string
        attrs:
          type: object
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        candidates:
          type: array
          items:
            $ref: '#/components/schemas/Candidate'
        source:
          type: string
          default: ''
        model:
          type: string
          default: ''
        routes:
          type: integer
          default: 0
          description: How many routes that model gave the arrival; 0 where that is
            not known.
        communities:
          type: array
          items:
            type: integer
          default: []
          description: The routes that this record answers.
        deleted:
          type: boolean
          default: false
      required:
      - id
      - attrs
      - origin
      - candidates
    Candidate:
      title: Candidate
      type: object
      properties:
        id:
          type: string
        score:
          type: number
        attrs:
          type: object
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        source:
          type: string
          default: ''
      required:
      - id
      - score
      - attrs
    ErRecord:
      title: ErRecord
      type: object
      properties:
        id:
          type: string
        role:
          enum:
          - delete
          - home
          - member
          - probe
        community:
          anyOf:
          - type: integer
          - type: 'null'
          description: None, like confidence and features, for a delete.
        confidence:
          anyOf:
          - type: number
          - type: 'null'
        model:
          type: string
        attrs:
          type: object
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        routes:
          type: integer
          default: 0
          description: How many routes the arrival had, its home included; 0 for a
            member or a delete.
        source:
          type: string
          default: ''
        distinct:
          type: boolean
          default: false
        features:
          anyOf:
          - type: string
            contentEncoding: base64
          - $ref: '#/components/schemas/Sparse'
          - type: 'null'
          default: null
          description: None for a record, whose attrs are all there is. Last, so that
            a dense row can be its value's tail.
      required:
      - id
      - role
      - community
      - confidence
      - model
      - attrs
      - origin
    LpRecord:
      title: LpRecord
      type: object
      properties:
        id:
          type: string
        community:
          anyOf:
          - type: integer
          - type: 'null'
          description: None, like confidence, for a delete.
        confidence:
          anyOf:
          - type: number
          - type: 'null'
        model:
          type: string
        embedding:
          type: string
          contentEncoding: base64
        attrs:
          type: object
        origin:
          type: array
          items:
            type: integer
          minItems: 3
          maxItems: 3
          description: The timestamp, partition and offset on `entities`. The greater
            is the newer version.
        targets:
          type: array
          items:
            $ref: '#/components/schemas/Target'
        deleted:
          type: boolean
          default: false
      required:
      - id
      - community
      - confidence
      - model
      - embedding
      - attrs
      - origin
      - targets
    Target:
      title: Target
      type: object
      properties:
        relation:
          type: string
        inverse:
          type: boolean
          description: True where the arrival is the link's target, and its partner
            the source.
        communities:
          type: array
          items:
            type: integer
      required:
      - relation
      - inverse
      - communities
