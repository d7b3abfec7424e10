import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** With Apache's client alone: sends three records, deletes one, and prints `resolved` as it comes. */
public class Client {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", arguments[0]));
        String entities = arguments[1] + ".entities";
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            String record = """
                {"source": "%s", "attrs": {"name": "%s", "street": "%s", "town": "%s"}}""";
            for (String source : List.of("crm", "shop")) {
                String value = record.formatted(source, "Zo\u00eb M\u00fcller", "12 Harbour Road", "Aberdeen");
                producer.send(new ProducerRecord<>(entities, source + "/1", value)).get();
            }
            String other = record.formatted("shop", "Li Wei", "Flat 9", "Cusco");
            producer.send(new ProducerRecord<>(entities, "shop/2", other)).get();

            settings.putAll(Map.of("group.id", arguments[1] + ".java", "auto.offset.reset", "earliest"));
            var text = new StringDeserializer();
            try (var consumer = new KafkaConsumer<>(settings, text, text)) {
                consumer.subscribe(List.of(arguments[1] + ".resolved"));
                while (true) {
                    for (var answer : consumer.poll(Duration.ofSeconds(1))) {
                        System.out.println("resolved " + answer.key() + " " + answer.value());
                        if (answer.key().equals("shop/2") && answer.value() != null) {
                            producer.send(new ProducerRecord<>(entities, "shop/2", null)).get();
                        }
                    }
                }
            }
        }
    }
}
